// slow WHAT MS [ARGUMENT]: one span test:slow takes about MS milliseconds, for the reason WHAT. A
// line that ends in a comment with a name is where `why` should find that time.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

namespace {

long milliseconds = 0;
const char* argument = "";
std::atomic<bool> is_held = false;

[[gnu::always_inline]] inline long cpu_ms() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

[[gnu::always_inline]] inline void spin(long ms) {
  for (const long until = cpu_ms() + ms; cpu_ms() < until;) {
    for (int i = 0; i < 200'000; ++i) asm volatile("");
  }
}

void after_call() {
  asm volatile("");
}

void name_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
}

void await_holder() {
  while (!is_held) usleep(100);
}

void keep_to_first_cpu() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  int cpu = 0;
  while (!CPU_ISSET(cpu, &set)) ++cpu;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

[[gnu::noinline]] void burn() {
  spin(milliseconds);  // burn
}

[[gnu::noinline]] void count_sheep() {
  for (const long until = cpu_ms() + milliseconds / 2; cpu_ms() < until;) {
    for (int i = 0; i < 200'000; ++i) asm volatile("");
  }
}

[[gnu::noinline]] void nap() {
  usleep(milliseconds * 1000);  // nap
  after_call();
}

[[gnu::noinline]] void touch_pages() {
  constexpr std::size_t kSize = 16 << 20;
  auto* pages = static_cast<volatile char*>(
      mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(const_cast<char*>(pages), kSize, MADV_NOHUGEPAGE);
  for (const long until = cpu_ms() + milliseconds; cpu_ms() < until;) {
    for (std::size_t at = 0; at < kSize; at += 4096) pages[at] = 1;  // touch
    madvise(const_cast<char*>(pages), kSize, MADV_DONTNEED);
  }
}

[[gnu::noinline]] void receive(int descriptor) {
  char byte = 0;
  if (read(descriptor, &byte, 1) != 1) std::abort();  // receive
}

struct Cache {
  template <class Mutex>
  [[gnu::noinline]] static void get(Mutex& mutex) {
    const std::lock_guard lock(mutex);  // get
  }
};

namespace {

void in_span(void (*work)()) {
  WEFT_SPAN("test:slow");
  work();
}

// The holder writes no event.
template <class Mutex>
void wait_for_lock(void (*work)()) {
  Mutex mutex;
  const std::jthread holder([&] {
    name_thread("holder");
    const std::lock_guard lock(mutex);
    is_held = true;
    work();
  });
  await_holder();
  WEFT_SPAN("test:slow");
  Cache::get(mutex);
}

void wait_for_byte(int from, int to) {
  const std::jthread sender([&] {
    nap();
    if (write(to, "", 1) != 1) std::abort();
  });
  WEFT_SPAN("test:slow");
  receive(from);
}

void wait_for_pipe() {
  int ends[2];
  if (pipe(ends) != 0) std::abort();
  wait_for_byte(ends[0], ends[1]);
}

void wait_for_tcp() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, generic, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, generic, &size) != 0 || connect(client, generic, size) != 0) {
    std::abort();
  }
  std::printf("%d\n", ntohs(address.sin_port));
  wait_for_byte(client, accept(listener, nullptr, nullptr));
}

void join() {
  std::thread other([] {
    name_thread("holder");
    nap();
  });
  WEFT_SPAN("test:slow");
  other.join();
}

// It ends the process while the two are stuck.
void deadlock() {
  static std::mutex mutexes[2];
  static std::atomic<int> held = 0;
  const auto take_both = [](int first) {
    name_thread(first == 0 ? "first" : "second");
    mutexes[first].lock();
    for (++held; held < 2;) usleep(100);
    if (first != 0) return Cache::get(mutexes[0]);
    WEFT_SPAN("test:slow");
    Cache::get(mutexes[1]);
  };
  std::thread(take_both, 0).detach();
  std::thread(take_both, 1).detach();
  while (held < 2) usleep(100);
  nap();
  _exit(0);
}

void hang_in_worker() {
  WEFT_BEGIN("test:slow", 7);
  std::thread([] {
    name_thread("worker");
    WEFT_SPAN("test:work", (id, 7));
    nap();
    _exit(0);
  }).join();
}

void leave_span_in_child(void (*leave)()) {
  if (fork() == 0) in_span(leave);
  nap();
}

void leak_meanwhile() {
  for (int id = 0; id < 70'000; ++id) WEFT_BEGIN("test:leak", id);
  nap();
}

void crowded() {
  keep_to_first_cpu();
  const pid_t rival = fork();
  if (rival == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    name_thread("rival");
    spin(60'000);
    _exit(0);
  }
  if (nice(5) < 0) std::abort();
  in_span(burn);
  kill(rival, SIGKILL);
}

void among_fast_spans() {
  for (int i = 0; i < 100'000; ++i) {
    WEFT_SPAN("test:slow", (i, i));
    if (i == 60'000) burn();
  }
}

// It is watched for the outer span, too seldom to place the short ones between its sleeps.
void between_sleeps() {
  for (long ms = 0; ms < milliseconds; ms += 2) {
    { WEFT_SPAN("test:quick"); }
    usleep(2000);
  }
}

void with_id(void (*work)()) {
  WEFT_BEGIN("test:slow", 7);
  work();
  WEFT_END("test:slow", 7);
}

// `argument` and the same with a 2 are plug-ins of one size, which get the same addresses.
void in_plugins() {
  WEFT_SPAN("test:slow");
  for (const std::string& path : {std::string(argument), std::string(argument) + "2"}) {
    void* plugin = dlopen(path.c_str(), RTLD_NOW);
    reinterpret_cast<void (*)(long)>(dlsym(plugin, "enter"))(milliseconds);
    dlclose(plugin);
    unlink(path.c_str());
  }
}

// A guest counts down and halts. Its monitor takes any EINTR for a failure.
[[gnu::noinline]] void run_guest() {
#if defined(__x86_64__)
  const int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // 1: dec %ecx; jnz 1b; hlt
  std::memcpy(static_cast<char*>(page) + 0xff0, "\x66\x49\x75\xfc\xf4", 6);
  const kvm_userspace_memory_region at_reset{0, 0, 0xfffff000, 4096, reinterpret_cast<__u64>(page)};
  ioctl(machine, KVM_SET_USER_MEMORY_REGION, &at_reset);
  const int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
  const kvm_regs registers{
      .rcx = static_cast<__u64>(milliseconds) * 300'000, .rip = 0xfff0, .rflags = 2};
  if (ioctl(cpu, KVM_SET_REGS, &registers) != 0 || ioctl(cpu, KVM_RUN, 0) != 0) std::abort();
#endif
}

// Each line of input is a slow span.
void serve() {
  for (std::puts("ready"), std::fflush(stdout); std::getchar() != EOF; std::fflush(stdout)) {
    in_span(burn);
    std::puts("done");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> ways = {
      {"burn", [] { in_span(burn); }},
      {"two-functions", [] { in_span([] { count_sheep(), burn(); }); }},
      {"nap", [] { in_span(nap); }},
      {"faults", [] { in_span(touch_pages); }},
      {"mutex", [] { wait_for_lock<std::mutex>(burn); }},
      {"sleepy-holder", [] { wait_for_lock<std::mutex>(nap); }},
      {"rwlock", [] { wait_for_lock<std::shared_mutex>(nap); }},
      {"pipe", wait_for_pipe},
      {"tcp", wait_for_tcp},
      {"join", join},
      {"deadlock", deadlock},
      {"crowded", crowded},
      {"left-by-exit", [] { leave_span_in_child([] { _exit(0); }); }},
      {"left-by-exec",
       [] { leave_span_in_child([] { execlp("sleep", "sleep", "0.6", nullptr); }); }},
      {"leaks", [] { with_id(leak_meanwhile); }},
      {"handed-over", hang_in_worker},
      {"among-fast", among_fast_spans},
      {"id", [] { with_id(burn); }},
      {"id-nap", [] { with_id(nap); }},
      {"guest", [] { in_span(run_guest); }},
      {"between-sleeps", [] { in_span(between_sleeps); }},
      {"plugins", in_plugins},
      {"serve", serve},
      {"hang", [] { in_span([] { nap(), _exit(0); }); }},
      {"id-hang", [] { with_id([] { nap(), _exit(0); }); }},
      {"sandboxed", [] { prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), in_span(burn); }},
      {"undumpable", [] { prctl(PR_SET_DUMPABLE, 0), in_span(nap); }},
  };
  milliseconds = std::strtol(argv[2], nullptr, 10);
  if (argc > 3) argument = argv[3];
  ways.at(argv[1])();
}
