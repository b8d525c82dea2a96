// A program without libweft. unmodified WAY: idles for long, and stalls once, in that way.

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <seccomp.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

namespace {

constexpr int kIdleUs = 250'000;
constexpr int kStallUs = 60'000;

[[gnu::noinline]] void nap() {
  usleep(kStallUs);
  asm volatile("");
}

[[gnu::noinline]] void burn(long us) {
  const auto cpu_us = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
  };
  for (const long until = cpu_us() + us; cpu_us() < until;) {
    for (int i = 0; i < 1'000'000; ++i) asm volatile("");
  }
}

// Another thread waits three times, and stalls after the second. The first wait is a long one.
void serve(const std::function<void()>& wait, const std::function<void()>& post,
           const std::function<void()>& stall = nap) {
  std::atomic<int> served = 0;
  std::thread server([&] {
    for (int i = 0; i < 3; ++i) {
      wait();
      if (i == 1) stall();
      ++served;
    }
  });
  for (int i = 0; i < 3; ++i) {
    usleep(i == 1 ? kIdleUs : 5000);
    post();
    while (served == i) usleep(1000);
  }
  server.join();
}

struct Pipe {
  Pipe() {
    if (pipe(ends) != 0) std::abort();
  }
  void put() const {
    if (write(ends[1], "1\n", 2) != 2) std::abort();
  }
  void take() const {
    if (char line[2]; read(ends[0], line, 2) != 2) std::abort();
  }
  int ends[2];
};

void serve_pipe(const std::function<void(const Pipe&)>& wait,
                const std::function<void()>& stall = nap) {
  const Pipe requests;
  serve([&] { wait(requests); }, [&] { requests.put(); }, stall);
}

struct Listener {
  Listener() {
    socklen_t size = sizeof address;
    if (bind(fd, as_address(), size) != 0 || listen(fd, 8) != 0) std::abort();
    getsockname(fd, as_address(), &size);
  }
  sockaddr* as_address() { return reinterpret_cast<sockaddr*>(&address); }
  int dial() {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(client, as_address(), sizeof address) != 0) std::abort();
    return client;
  }
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
};

void by_epoll(const Pipe& requests) {
  const int poller = epoll_create1(0);
  epoll_event event{EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, requests.ends[0], &event);
  fcntl(requests.ends[0], F_SETFL, O_NONBLOCK);
  if (epoll_wait(poller, &event, 1, -1) != 1) std::abort();
  requests.take();
  close(poller);
}

void by_poll(const Pipe& requests) {
  pollfd one{requests.ends[0], POLLIN};
  poll(&one, 1, -1);
  requests.take();
}

void by_stream(bool scans) {
  const Pipe requests;
  FILE* stream = fdopen(requests.ends[0], "r");
  const auto wait = [&] {
    char line[8];
    if (scans ? std::fscanf(stream, "%7s", line) != 1 : std::fgets(line, 8, stream) == nullptr)
      std::abort();
  };
  serve(wait, [&] { requests.put(); });
}

void by_accept() {
  Listener listener;
  serve([&] { close(accept(listener.fd, nullptr, nullptr)); }, [&] { close(listener.dial()); });
}

void by_condition() {
  std::mutex mutex;
  std::condition_variable changed;
  int queued = 0;
  const auto wait = [&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return queued != 0; });
    --queued;
  };
  serve(wait, [&] {
    const std::lock_guard lock(mutex);
    ++queued;
    changed.notify_one();
  });
}

void by_semaphore() {
  sem_t queued;
  sem_init(&queued, 0, 0);
  serve([&] { sem_wait(&queued); }, [&] { sem_post(&queued); });
}

// A second thread queues on a mutex for its turn to accept.
void by_leader() {
  Listener listener;
  std::mutex mutex;
  const auto lead = [&] {
    const std::lock_guard lock(mutex);
    close(accept(listener.fd, nullptr, nullptr));
  };
  std::thread leader([&] { usleep(20'000), lead(); });
  close(listener.dial());
  std::thread follower([&] { lead(), usleep(40'000), lead(), nap(); });
  usleep(kIdleUs);
  close(listener.dial());
  close(listener.dial());
  leader.join();
  follower.join();
}

void with_slow_reply() {
  Listener listener;
  const int client = listener.dial();
  const int backend = accept(listener.fd, nullptr, nullptr);
  if (fork() == 0) {
    char byte = 0;
    recv(backend, &byte, 1, 0);
    // Its own turn must not be the slowest.
    std::thread([&] { nap(), send(backend, "", 1, 0); }).detach();
    recv(backend, &byte, 1, 0);
    _exit(0);
  }
  serve_pipe(&Pipe::take, [&] {
    char byte = 0;
    send(client, "", 1, 0);
    recv(client, &byte, 1, 0);
  });
  send(client, "", 1, 0);
  wait(nullptr);
}

std::mutex table;

[[gnu::noinline]] void rebuild_table(std::atomic<bool>& is_held,
                                     const std::function<void()>& work) {
  const std::lock_guard lock(table);
  is_held = true;
  work();
}

[[gnu::noinline]] void look_up() {
  const std::lock_guard lock(table);
}

void with_lock() {
  serve_pipe(&Pipe::take, [] {
    std::atomic<bool> is_held = false;
    std::thread holder([&] { rebuild_table(is_held, [] { burn(kStallUs); }); });
    pthread_setname_np(holder.native_handle(), "holder");
    while (!is_held) sched_yield();
    look_up();
    holder.detach();
  });
}

[[gnu::noinline]] void doze() {
  for (int i = 0; i < 100; ++i) usleep(400);
}

// It waits once for another thread, and then only sleeps.
void with_sleepy_main() {
  sem_t ready;
  sem_init(&ready, 0, 0);
  std::thread other([&] { sem_post(&ready), serve_pipe(&Pipe::take); });
  sem_wait(&ready);
  for (int i = 0; i < 3; ++i) usleep(kIdleUs / 2);
  other.join();
}

sigjmp_buf way_out;

void with_jump_from_wait() {
  signal(SIGALRM, [](int) { siglongjmp(way_out, 1); });
  const Pipe silent;
  if (sigsetjmp(way_out, 1) == 0) ualarm(2000, 0), silent.take();
  pollfd two[] = {{silent.ends[0], POLLIN}, {silent.ends[0], POLLIN}};
  poll(two, 2, kIdleUs / 1000);
  silent.put();
  poll(two, 2, -1);
  nap();
}

void with_cancelled_wait() {
  const Pipe silent;
  std::thread waiter([&] { silent.take(); });
  serve_pipe(&Pipe::take);
  pthread_cancel(waiter.native_handle());
  waiter.join();
}

// Threads that only keep time, beside one that serves.
void with_periodic_threads() {
  std::thread([] {
    for (const Pipe silent;; poll(nullptr, 0, kIdleUs / 2000)) {
      pollfd one{silent.ends[0], POLLIN};
      poll(&one, 1, 1);
    }
  }).detach();
  std::thread([] {
    for (;; usleep(kIdleUs / 2)) std::thread([] {}).join();
  }).detach();
  serve_pipe(&Pipe::take);
}

// The worker asks for each job on a socket that it has connected, and each job has another wait.
void by_asking() {
  Listener listener;
  const int worker = listener.dial();
  const int queue = accept(listener.fd, nullptr, nullptr);
  sem_t open;
  sem_init(&open, 0, 9);
  char byte = 0;
  serve([&] { send(worker, "", 1, 0), recv(worker, &byte, 1, 0), sem_wait(&open); },
        [&] { send(queue, "", 1, 0); });
}

// Each request comes on a socket, and gets an answer after the stall.
void serve_socket(bool polls, const std::function<void()>& stall) {
  Listener listener;
  const int client = listener.dial();
  const int server = accept(listener.fd, nullptr, nullptr);
  const auto wait = [&, has_request = false]() mutable {
    if (std::exchange(has_request, true)) send(server, "", 1, 0);
    pollfd one{server, POLLIN};
    if (polls) poll(&one, 1, -1);
    char byte = 0;
    recv(server, &byte, 1, polls ? MSG_DONTWAIT : 0);
  };
  serve(
      wait, [&] { send(client, "", 1, 0); }, stall);
}

[[gnu::noinline]] void await_future() {
  std::promise<void> never_kept;
  never_kept.get_future().wait_for(std::chrono::microseconds(kStallUs));
}

[[gnu::noinline]] void await_condition() {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait_for(lock, std::chrono::microseconds(kStallUs),
                                     [] { return false; });
}

// A pool's thread reads each request, and goes back to the pool. Only the first has an answer.
void by_handing_on() {
  Listener listener;
  const int client = listener.dial();
  const int server = accept(listener.fd, nullptr, nullptr);
  sem_t queued;
  sem_init(&queued, 0, 0);
  const auto wait = [&, is_first = true]() mutable {
    char byte = 0;
    sem_wait(&queued), recv(server, &byte, 1, 0);
    if (std::exchange(is_first, false))
      send(server, "", 1, 0), send(client, "", 1, 0), recv(server, &byte, 1, 0);
  };
  serve(wait, [&] { send(client, "", 1, 0), sem_post(&queued); });
}

void join_deadlock() {
  std::mutex mutexes[2];
  std::atomic<int> held = 0;
  const auto take_both = [&](int first) {
    mutexes[first].lock();
    for (++held; held < 2;) sched_yield();
    mutexes[1 - first].lock();
  };
  const std::thread one(take_both, 0);
  std::thread(take_both, 1).join();
}

void in_forked_child() {
  serve_pipe(&Pipe::take, [] {
    if (fork() == 0) nap(), _exit(0);
    wait(nullptr);
  });
}

// What a careless stand-in would break. It prints the results.
void test_edges(const char* own_path) {
  auto* volatile bad = reinterpret_cast<char*>(8);
  serve_pipe(&Pipe::take, [&] {
    std::printf("%d %d\n", nanosleep(reinterpret_cast<timespec*>(bad), nullptr),
                poll(reinterpret_cast<pollfd*>(bad), 1, 1));
  });
  char* const words[] = {const_cast<char*>("true"), nullptr};
  std::printf("%d\n", execve("/bin/true", words, reinterpret_cast<char**>(bad)));
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
  pthread_t thread{};
  const auto run = [](void*) -> void* {
    std::printf("%d\n", std::system((": " + std::string(4000, 'x')).c_str()));
    return nullptr;
  };
  pthread_create(&thread, &small, run, nullptr);
  pthread_join(thread, nullptr);

  const int own_file = open(own_path, O_RDONLY);
  flock lock{F_RDLCK};
  fcntl(own_file, F_SETLK, &lock);
  pid_t child = 0;
  char* const batch[] = {const_cast<char*>(own_path), const_cast<char*>("batch"), nullptr};
  posix_spawn(&child, own_path, nullptr, nullptr, batch, environ);
  wait(nullptr);
  lock = {F_WRLCK};
  fcntl(own_file, F_OFD_GETLK, &lock);
  std::printf("%d\n", lock.l_type);
}

// Any system call but these kills it.
void with_filter() {
  const Pipe requests;
  requests.put();
  requests.put();
  const Pipe fresh;
  requests.take();
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
  for (const int call : {SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(exit_group),
                         SCMP_SYS(clock_nanosleep), SCMP_SYS(futex)}) {
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
  }
  if (seccomp_load(filter) != 0) std::abort();
  fresh.put();
  fresh.take();
  nap();
  // Long enough for a sampler's tick, if one were left.
  for (int i = 0; i < 40'000'000; ++i) asm volatile("");
  _exit(0);
}

// Each runs `command` in a shell.
void start_children(char* command) {
  char* const words[] = {const_cast<char*>("sh"), const_cast<char*>("-c"), command, nullptr};
  char* const none[] = {nullptr};
  const std::function<void()> execs[] = {
      [&] { execv("/bin/sh", words); },
      [&] { execvp("sh", words); },
      [&] { execve("/bin/sh", words, none); },
      [&] { execl("/bin/sh", "sh", "-c", command, nullptr); },
      [&] { execlp("sh", "sh", "-c", command, nullptr); },
      [&] { execle("/bin/sh", "sh", "-c", command, nullptr, environ); },
      [&] { fexecve(open("/bin/sh", O_RDONLY), words, environ); }};
  for (const auto& exec : execs) {
    if (fork() == 0) exec(), _exit(1);
    wait(nullptr);
  }
  pid_t child = 0;
  for (const auto spawn : {posix_spawn, posix_spawnp}) {
    spawn(&child, "/bin/sh", nullptr, nullptr, words, environ);
    wait(nullptr);
  }
  std::printf("%d %d\n", std::system(command), pclose(popen(command, "w")));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void()>> ways = {
      {"read", [] { serve_pipe(&Pipe::take); }},
      {"epoll", [] { serve_pipe(by_epoll); }},
      {"poll", [] { serve_pipe(by_poll); }},
      {"fgets", [] { by_stream(false); }},
      {"scanf", [] { by_stream(true); }},
      {"accept", by_accept},
      {"condition", by_condition},
      {"semaphore", by_semaphore},
      {"leader", by_leader},
      {"sleepy-main", with_sleepy_main},
      {"jump", with_jump_from_wait},
      {"cancel", with_cancelled_wait},
      {"burn", [] { serve_pipe(by_epoll, [] { burn(kStallUs); }); }},
      {"reply", with_slow_reply},
      {"lock", with_lock},
      {"doze", [] { serve_pipe(&Pipe::take, doze); }},
      {"batch", [] { burn(kStallUs); }},
      {"periodic", with_periodic_threads},
      {"asking", by_asking},
      {"handing-on", by_handing_on},
      {"await_future", [] { serve_socket(true, await_future); }},
      {"await_condition", [] { serve_socket(false, await_condition); }},
      {"deadlock", join_deadlock},
      {"fork", in_forked_child},
      {"edges", [&] { test_edges(argv[0]); }},
      {"filter", with_filter},
      {"filter-in-clone",
       [] {
         int status = 0;
         if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) with_filter();
         if (wait(&status) < 0 || status != 0) std::abort();
       }},
      {"children", [&] { start_children(argv[2]); }},
      {"lines", [] {
         for (char line[8]; std::fgets(line, sizeof line, stdin) != nullptr; std::fflush(stdout))
           line[0] == 's' ? nap() : void(), std::puts("done");
       }}};
  ways.at(argc > 1 ? argv[1] : "")();
}
