// called WAY: calls its own functions in awkward ways, for --span-of. It has no tracepoints, and
// prints what must be the same with and without weft.

#include <dlfcn.h>
#include <execinfo.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#if defined(__clang__)
#define CALLED [[gnu::noinline]]
#else
#define CALLED [[gnu::noipa]]
#endif

// Volatile, so that no function is folded into another, or ends in a jump.
static volatile int touched = 0;

struct Cache {
  CALLED int get(int key) const { return key + size + touched; }
  CALLED double get(double key) const { return key * size + touched; }
  CALLED int operator[](int key) const { return key - size + touched; }
  int size;
};

struct Noisy {
  ~Noisy() { std::puts("destroyed"); }
};

static sigjmp_buf jump_buffer;
static void* builtin_buffer[5];
static ucontext_t scheduler, fibers[2];
static std::atomic<int> handled{0};

extern "C" {

CALLED int leaf(int number) {
  return number * 3 + touched;
}

CALLED long descend(long depth) {
  const long below = depth == 1 ? 0 : descend(depth - 1);
  return below + 1 + touched;
}

CALLED int tail_odd(int count);
CALLED int tail_even(int count) {
  return count == touched ? 1 : tail_odd(count - 1);
}
int tail_odd(int count) {
  return count == touched ? 0 : tail_even(count - 1);
}

CALLED long double many(long a, long b, long c, long d, long e, long f, long g, double x,
                        long double y) {
  errno += 1;
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + x * y;
}

CALLED void pass_through(void (*function)()) {
  touched = 0;
  function();
  touched = 0;
}

CALLED void with_destructor(void (*function)()) {
  const Noisy noisy;
  pass_through(function);
}

CALLED void thrower() {
  throw std::runtime_error("thrown");
}

CALLED void catcher() {
  try {
    with_destructor(thrower);
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  touched = leaf(0);
}

CALLED void jumper() {
  touched = 0;
  siglongjmp(jump_buffer, 1);
}

CALLED void unseen_jumper() {
  __builtin_longjmp(builtin_buffer, 1);
}

CALLED void on_signal(int /*number*/) {
  touched = leaf(0);
  ++handled;
}

CALLED void* thread_start(void* function) {
  with_destructor(reinterpret_cast<void (*)()>(function));
  touched = 0;
  return nullptr;
}

CALLED void fiber_work(int number) {
  swapcontext(&fibers[number], &scheduler);
  touched = 0;
}

CALLED void show_stack() {
  void* frames[32];
  const int count = backtrace(frames, 32);
  for (int i = 0; i < count; ++i) {
    Dl_info info{};
    dladdr(frames[i], &info);
    std::printf("%s %tx\n", basename(info.dli_fname),
                static_cast<char*>(frames[i]) - static_cast<char*>(info.dli_fbase));
  }
}

CALLED void nap() {
  usleep(100'000);
  touched = 0;
}

CALLED void burn() {
  for (const std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 5;) {
    for (int i = 0; i < 100'000; ++i) touched = 0;
  }
}

CALLED void* whose_caller() {
  touched = 0;
  return __builtin_return_address(0);
}

CALLED void* open_plugin(const char* name) {
  touched = 0;
  return dlopen(name, RTLD_NOW);
}
}

namespace {

void in_thread(void (*function)(), bool cancels = false) {
  pthread_t thread{};
  pthread_create(&thread, nullptr, thread_start, reinterpret_cast<void*>(function));
  if (cancels) pthread_cancel(thread);
  pthread_join(thread, nullptr);
}

void with_arguments() {
  const Cache cache{touched + 7};
  for (int round = 0; round < 3; ++round) {
    errno = 40;
    const long double sum = many(round, 2, 3, 4, 5, 6, 7, 0.5, 1.0L / 3);
    std::printf("%d %.19Lf", errno, sum);
    std::printf(" %d %f %d\n", cache.get(round), cache.get(1.5 + round), cache[round]);
  }
}

// Each takes a turn. The waits show whether the spans that were left still count as open.
void jump_in_turns(bool is_seen) {
  for (static int round = 0; round < 3; ++round) {
    pollfd inputs[2] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}};
    poll(inputs, 2, 1);
    if (is_seen) {
      if (sigsetjmp(jump_buffer, 1) == 0) pass_through(jumper);
    } else if (__builtin_setjmp(builtin_buffer) == 0) {
      pass_through(unseen_jumper);
    }
    touched = leaf(0);
  }
}

void jump_from_signal_stack() {
  static std::vector<char> memory(1 << 18);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { jumper(); };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  if (sigsetjmp(jump_buffer, 1) == 0) pass_through([] { raise(SIGUSR1); });
}

// Says on stderr how often it called leaf.
void under_signals() {
  std::signal(SIGALRM, on_signal);
  itimerval timer{{0, 50}, {0, 50}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  int calls = 0;
  for (; handled < 300; ++calls) {
    if (leaf(calls) != calls * 3) std::abort();
  }
  std::signal(SIGALRM, SIG_IGN);
  std::fprintf(stderr, "calls %d %d\n", calls + handled, handled.load());
}

void forking() {
  static pid_t child = 0;
  pass_through([] { child = fork(); });
  touched = leaf(0);
  if (child == 0) _exit(7);
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("%d\n", WEXITSTATUS(status));
}

// They begin on one thread and end on another, in the order that they began.
void switching_fibers() {
  static std::vector<char> stacks[2];
  const auto run = +[](int number) {
    fiber_work(number);
    catcher();
  };
  for (const int number : {0, 1}) {
    stacks[number].resize(1 << 17);
    getcontext(&fibers[number]);
    fibers[number].uc_stack = {stacks[number].data(), 0, stacks[number].size()};
    fibers[number].uc_link = &scheduler;
    makecontext(&fibers[number], reinterpret_cast<void (*)()>(run), 1, number);
  }
  const auto resume = [] {
    for (ucontext_t& fiber : fibers) swapcontext(&scheduler, &fiber);
  };
  resume();
  std::thread(resume).join();
}

// While another thread keeps calling. Only the program's own search path finds the plug-in.
void loading_plugin() {
  std::atomic<bool> is_done{false};
  std::thread other([&] {
    while (!is_done) usleep(100 + leaf(0));
  });
  for (int round = 0; round < 5; ++round) {
    void* plugin = open_plugin("called_plugin.so");
    std::printf("%d\n", reinterpret_cast<int (*)(int)>(dlsym(plugin, "plugin_work"))(round));
    dlclose(plugin);
  }
  is_done = true;
  other.join();
}

void from_generated_code() {
  // push %rax; call *%rsi; pop %rcx; ret
  void* code =
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(code, "\x50\xff\xd6\x59\xc3", 5);
  std::printf("%d\n", reinterpret_cast<int (*)(int, int (*)(int))>(code)(5, leaf));
}

void serving_lines() {
  for (char line[64]; std::fgets(line, sizeof line, stdin) != nullptr; std::fflush(stdout)) {
    void* plugin = open_plugin("called_plugin.so");
    pass_through([] { touched = leaf(0); });
    std::printf("%d\n", reinterpret_cast<int (*)(int)>(dlsym(plugin, "plugin_work"))(1));
    dlclose(plugin);
  }
}

// Stacks can be read only while the process lives.
void watched(void (*function)()) {
  with_destructor(function);
  poll(nullptr, 0, 300);
}

void exiting() {
  pass_through([] { std::exit(0); });
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::map<std::string, void (*)()> ways{
      {"arguments", with_arguments},
      {"recursion", [] { std::printf("%ld\n", descend(1000)); }},
      {"abyss", [] { std::printf("%ld\n", descend(100'000)); }},
      {"tail", [] { std::printf("%d\n", tail_even(999)); }},
      {"throw", catcher},
      {"longjmp", [] { jump_in_turns(true); }},
      {"unseen-jump", [] { jump_in_turns(false); }},
      {"handler-jump", jump_from_signal_stack},
      {"signals", under_signals},
      {"thread-exit", [] { in_thread([] { pthread_exit(nullptr); }); }},
      {"cancel", [] { in_thread([] { pause(); }, true); }},
      {"exit", exiting},
      {"fork", forking},
      {"fibers", switching_fibers},
      {"backtrace", [] { with_destructor(show_stack); }},
      {"plugin", loading_plugin},
      {"generated", from_generated_code},
      {"lines", serving_lines},
      {"nap", [] { watched(nap); }},
      {"burn", [] { watched(burn); }}};
  ways.at(words[1])();
  return touched;
}
