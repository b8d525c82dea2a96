// A small service in which one request, the victim, is slow for a chosen cause. causes.py says what
// each cause is, and scores what `weft why` makes of it.
//
//   bench_causes CAUSE REQUESTS GAP_MS DELAY_MS DIRECTORY
//
//   client --tcp--> front (a reader, a queue, 4 workers, a cache, a log) --tcp--> back
//
// The victim's id is REQUESTS / 2. With $CGROUP_PROCS set, the front end joins that cgroup.

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kWorkers = 4;
constexpr int kExports = 16;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kMebibyte = 1 << 20;

struct Request {
  int id = 0;
  int is_export = 0;
};

std::string cause;
std::string directory;
int victim;
double delay_ms;

template <class Number>
Number checked(Number result, const char* what) {
  if (result >= 0) return result;
  std::perror(what);
  _exit(1);
}

double now_ms(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

void sleep_ms(double ms) {
  usleep(static_cast<useconds_t>(ms * 1000));
}

// Uses this much CPU time, however long that takes, in the caller's own symbol.
[[gnu::always_inline]] inline void burn(double ms) {
  const double end = now_ms(CLOCK_THREAD_CPUTIME_ID) + ms;
  for (volatile unsigned state = 1; now_ms(CLOCK_THREAD_CPUTIME_ID) < end;) {
    for (unsigned i = 0; i < 100'000; ++i) state = state * 31 + i;
  }
}

template <class Work>
void start_thread(const std::string& name, Work work) {
  std::thread([=] {
    prctl(PR_SET_NAME, name.c_str());
    work();
  }).detach();
}

template <class Work>
pid_t start_process(const char* name, Work work) {
  const pid_t pid = checked(fork(), "fork");
  if (pid != 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, name);
  work();
  _exit(0);
}

void keep_to_first_cpu() {
  cpu_set_t cpus;
  checked(sched_getaffinity(0, sizeof cpus, &cpus), "sched_getaffinity");
  int first = 0;
  while (!CPU_ISSET(first, &cpus)) ++first;
  CPU_ZERO(&cpus);
  CPU_SET(first, &cpus);
  checked(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
}

// It has no name, and all its pages are dirty.
int file_of(std::size_t size) {
  const int file = checked(open(directory.c_str(), O_TMPFILE | O_RDWR, 0600), directory.c_str());
  const std::string block(kMebibyte, 'x');
  for (std::size_t done = 0; done < size; done += block.size()) {
    checked(write(file, block.data(), block.size()), "write");
  }
  return file;
}

bool receive(int socket, Request& request) {
  return recv(socket, &request, sizeof request, MSG_WAITALL) == sizeof request;
}

void send_to(int socket, const Request& request) {
  send(socket, &request, sizeof request, MSG_NOSIGNAL);
}

class Port {
 public:
  Port() {
    socklen_t size = sizeof address_;
    checked(bind(listener_, address(), size), "bind");
    checked(listen(listener_, kWorkers), "listen");
    checked(getsockname(listener_, address(), &size), "getsockname");
  }

  int accept_one() const { return prompt(checked(accept(listener_, nullptr, nullptr), "accept")); }
  int dial() {
    const int socket = new_socket();
    checked(connect(socket, address(), sizeof address_), "connect");
    return prompt(socket);
  }

 private:
  static int new_socket() { return checked(socket(AF_INET, SOCK_STREAM, 0), "socket"); }
  static int prompt(int socket) {
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return socket;
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener_ = new_socket();
};

// Starts a thread or a process that waits for it.
class Cue {
 public:
  Cue() { sem_init(semaphore_, 1, 0); }
  void give() { sem_post(semaphore_); }
  void await() {
    while (sem_wait(semaphore_) != 0) {
    }
  }

 private:
  sem_t* semaphore_ = static_cast<sem_t*>(
      mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

Cue culprit_starts;
Cue culprit_holds_lock;
std::mutex cache_mutex;
std::mutex orders_mutex;
std::mutex users_mutex;
std::array<int, 2> pipe_ends;
int log_file;
constexpr std::size_t kColdSize = 16 * kMebibyte;
const volatile char* cold_mapping;

}  // namespace

// The planted work has no tracepoints. causes.py looks for these names in stacks.
extern "C" {

[[gnu::noinline]] void regex_backtrack() {
  burn(delay_ms);
}

[[gnu::noinline]] void rehash_everything() {
  burn(delay_ms * 1.01);  // unlike its twins, so that no linker folds them
}

[[gnu::noinline]] void full_table_scan() {
  burn(delay_ms * 1.02);
}

[[gnu::noinline]] void ordinary_work() {
  burn(delay_ms / 10);
}

[[gnu::noinline]] void touch_fresh_pages() {
  constexpr std::size_t kSize = 64 * kMebibyte;
  for (const double end = now_ms() + delay_ms; now_ms() < end;) {
    void* pages = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, kSize, MADV_NOHUGEPAGE);
    for (std::size_t at = 0; at < kSize && (at % kMebibyte != 0 || now_ms() < end); at += kPage) {
      static_cast<volatile char*>(pages)[at] = 1;
    }
    munmap(pages, kSize);
  }
}

[[gnu::noinline]] void read_cold_mapping() {
  const double end = now_ms() + delay_ms;
  for (std::size_t at = 0; at < kColdSize && now_ms() < end; at += kPage) {
    [[maybe_unused]] const char byte = cold_mapping[at];
  }
}

[[gnu::noinline]] void sync_log() {
  checked(fsync(log_file), "fsync");
}

[[gnu::noinline]] void back_off() {
  checked(usleep(static_cast<useconds_t>(delay_ms * 1000)), "usleep");
}

[[gnu::noinline]] void read_from_helper() {
  char byte = 0;
  culprit_starts.give();
  checked(read(pipe_ends[0], &byte, 1), "read");
}

[[gnu::noinline]] void lock_in_wrong_order() {
  const std::lock_guard orders(orders_mutex);
  culprit_starts.give();
  culprit_holds_lock.await();
  const std::lock_guard users(users_mutex);
}

}  // extern "C"

namespace {

bool has_neighbour() {
  return cause == "noisy" || cause == "crowded" || cause == "realtime";
}

void run_in_real_time() {
  sched_param priority{.sched_priority = 1};
  checked(sched_setscheduler(0, SCHED_FIFO, &priority), "sched_setscheduler");
  burn(delay_ms / 4);
  priority = {};
  checked(sched_setscheduler(0, SCHED_OTHER, &priority), "sched_setscheduler");
}

void render_victim() {
  if (has_neighbour()) culprit_starts.give();
  if (cause == "cpu") regex_backtrack();
  if (cause == "faults" || cause == "reclaim") touch_fresh_pages();
  if (cause == "majfault") read_cold_mapping();
  if (cause == "sleep") back_off();
  if (cause == "pipe") read_from_helper();
  if (cause == "deadlock") lock_in_wrong_order();
  if (cause == "realtime") run_in_real_time();
  if (cause == "noisy" || cause == "throttle" || cause == "crowded") ordinary_work();
}

void handle(const Request& request, int backend) {
  WEFT_SPAN("front:handle", (id, request.id));
  {
    WEFT_SPAN("cache:get");
    const std::lock_guard lock(cache_mutex);
  }
  {
    WEFT_SPAN("backend:call", (id, request.id));
    Request reply;
    send_to(backend, request);
    receive(backend, reply);
  }
  {
    WEFT_SPAN("front:render");
    if (request.id == victim) render_victim();
  }
  WEFT_SPAN("log:append");
  checked(write(log_file, &request, sizeof request), "write");
  if (request.id == victim && cause == "fsync") sync_log();
}

void be_culprit() {
  culprit_starts.await();
  if (cause == "lock") {
    const std::lock_guard lock(cache_mutex);
    culprit_holds_lock.give();
    WEFT_SPAN("cache:evict");
    rehash_everything();
  } else if (cause == "pipe") {
    sleep_ms(delay_ms);
    checked(write(pipe_ends[1], "x", 1), "write");
  } else {
    const std::lock_guard users(users_mutex);
    culprit_holds_lock.give();
    const std::lock_guard orders(orders_mutex);
  }
  for (;;) pause();
}

void prepare_front() {
  const char* dirty_mb = std::getenv("DIRTY_MB");
  log_file = file_of(cause == "fsync" && dirty_mb ? std::stoul(dirty_mb) * kMebibyte : 0);
  checked(pipe(pipe_ends.data()), "pipe");
  if (const char* procs = std::getenv("CGROUP_PROCS")) {
    checked(write(checked(open(procs, O_WRONLY), procs), "0", 1), procs);
  }
  if (cause == "majfault") {
    const int big_file = file_of(kColdSize);
    checked(fsync(big_file), "fsync");
    posix_fadvise(big_file, 0, 0, POSIX_FADV_DONTNEED);
    void* pages = mmap(nullptr, kColdSize, PROT_READ, MAP_SHARED, big_file, 0);
    checked(madvise(pages, kColdSize, MADV_RANDOM), "madvise");
    cold_mapping = static_cast<const char*>(pages);
  }
  if (has_neighbour()) keep_to_first_cpu();
  if (cause == "noisy") setpriority(PRIO_PROCESS, 0, 10);
  if (cause == "lock" || cause == "pipe" || cause == "deadlock") {
    start_thread("helper", be_culprit);
  }
}

class Queue {
 public:
  void push(const Request& request) {
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    has_some_.notify_one();
  }
  Request pop() {
    std::unique_lock lock(mutex_);
    has_some_.wait(lock, [this] { return !requests_.empty(); });
    const Request request = requests_.front();
    requests_.pop_front();
    return request;
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_some_;
  std::deque<Request> requests_;
};

[[noreturn]] void serve_front(const Port& own, Port& back) {
  prepare_front();
  const int client = own.accept_one();
  Queue queue;
  for (int n = 0; n < kWorkers; ++n) {
    start_thread("worker" + std::to_string(n), [&queue, client, backend = back.dial()] {
      for (;;) {
        const Request request = queue.pop();
        handle(request, backend);
        WEFT_END("http:request", request.id);
        send_to(client, request);
      }
    });
  }
  send_to(client, {});
  for (Request request; receive(client, request);) {
    // Two requests get to the lock before the victim does.
    if (cause == "lock" && request.id == victim - 2) {
      culprit_starts.give();
      culprit_holds_lock.await();
    }
    WEFT_BEGIN("http:request", request.id, (id, request.id),
               (path, request.is_export ? "/export" : "/item"));
    queue.push(request);
  }
  _exit(0);
}

[[noreturn]] void serve_back(const Port& own) {
  for (int n = 0;; ++n) {
    start_thread("back" + std::to_string(n), [front = own.accept_one()] {
      for (Request request; receive(front, request);) {
        WEFT_SPAN("back:query", (id, request.id));
        if (request.id == victim && cause == "backend") full_table_scan();
        while (request.id == victim && cause == "hang") pause();
        if (request.is_export) sleep_ms(delay_ms * kWorkers / kExports);
        send_to(front, request);
      }
    });
  }
}

void be_neighbour() {
  keep_to_first_cpu();
  culprit_starts.await();
  for (;;) burn(delay_ms);
}

// Returns whether all the answers came that should.
bool be_client(int front, int requests, double gap_ms) {
  Request ready;
  if (!receive(front, ready)) return false;
  sleep_ms(100);
  std::atomic<int> awaited = 0;
  std::thread receiver([&] {
    for (Request reply; receive(front, reply);) --awaited;
  });
  const auto ask = [&](const Request& request) {
    ++awaited;
    send_to(front, request);
  };
  for (int id = 1; id <= requests; ++id) {
    for (int n = 1; id == victim && cause == "queue" && n <= kExports; ++n) ask({requests + n, 1});
    ask({id});
    sleep_ms(gap_ms);
  }
  const int hung = cause == "hang" || cause == "deadlock" ? 1 : 0;
  if (hung != 0) sleep_ms(delay_ms);
  for (const double end = now_ms() + 60'000; awaited > hung && now_ms() < end;) sleep_ms(10);
  shutdown(front, SHUT_RDWR);
  receiver.join();
  return awaited == hung;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::fputs("usage: bench_causes CAUSE REQUESTS GAP_MS DELAY_MS DIRECTORY\n", stderr);
    return 2;
  }
  cause = argv[1];
  const int requests = std::stoi(argv[2]);
  victim = requests / 2;
  delay_ms = std::stod(argv[4]);
  directory = argv[5];

  Port front;
  Port back;
  // The front end goes first at the end too, so that a hung request stays open.
  std::vector children = {start_process("front", [&] { serve_front(front, back); }),
                          start_process("back", [&] { serve_back(back); })};
  if (has_neighbour()) children.push_back(start_process("neighbour", be_neighbour));
  prctl(PR_SET_NAME, "client");
  const bool is_served = be_client(front.dial(), requests, std::stod(argv[3]));
  for (const pid_t child : children) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  return is_served ? 0 : 1;
}
