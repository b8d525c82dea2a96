// awkward CASE: tracepoints in places where tracers tend to fail.

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace {

struct Lifetime {
  explicit Lifetime(const char* whose) : whose_(whose) { WEFT_EVENT("life:begin", (of, whose_)); }
  ~Lifetime() { WEFT_EVENT("life:end", (of, whose_)); }
  const char* whose_;
};
const Lifetime static_object("static");

// Each says what the trace should say about it.
void mark() {
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  WEFT_EVENT("test:mark", (pid, getpid()), (tid, gettid()), (comm, name));
}

std::atomic<unsigned> handled;

void signals() {
  std::signal(SIGALRM, [](int) {
    WEFT_EVENT("test:tick", (writer, 1U), (n, handled++));
    // On a slow machine the handlers could take all of the thread's time.
    if (handled == 300) std::signal(SIGALRM, SIG_IGN);
  });
  const itimerval often{{0, 20}, {0, 20}};
  setitimer(ITIMER_REAL, &often, nullptr);
  unsigned count = 0;
  for (; handled < 300; ++count) WEFT_EVENT("test:tick", (writer, 0U), (n, count));
  std::printf("%u\n", count + handled);
}

void* guarded_page;

// The handler runs while the event that it interrupts is being copied.
void fault_inside_event() {
  guarded_page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::signal(SIGSEGV, [](int) {
    for (unsigned n = 0; n < 5; ++n) WEFT_EVENT("test:tick", (writer, 0U), (n, n));
    mprotect(guarded_page, 4096, PROT_READ);
  });
  WEFT_EVENT("test:guarded", (bytes, WEFT_BYTES(guarded_page, 20)));
}

void exiting_threads() {
  for (int i = 0; i < 50; ++i) {
    pid_t tid = 0;
    std::thread([&tid] {
      thread_local const Lifetime object("thread");
      tid = gettid();
    }).join();
    // A joined thread is still known to the kernel for a moment, and until then keeps its ring.
    while (tgkill(getpid(), tid, 0) == 0) usleep(100);
  }
}

void forks() {
  mark();
  for (int i = 0; i < 20; ++i) {
    // The raw call runs none of libc's fork handlers.
    const auto child =
        static_cast<pid_t>(i % 2 == 0 ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    mark();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
  }
}

void closed_descriptors() {
  close_range(0, ~0U, 0);
  mark();
  std::thread(mark).join();
  if (fork() == 0) mark();
  wait(nullptr);
  _exit(0);
}

void renames() {
  for (int i = 0; i < 100; ++i) {
    std::thread([i] {
      mark();
      pthread_setname_np(pthread_self(), ("first" + std::to_string(i)).c_str());
      mark();
      prctl(PR_SET_NAME, ("second" + std::to_string(i)).c_str());
      mark();
    }).join();
  }
  std::atomic<int> step = 0;
  std::thread other([&] {
    mark();
    for (step = 1; step != 2;) std::this_thread::yield();
    mark();
  });
  while (step != 1) std::this_thread::yield();
  if (pthread_setname_np(other.native_handle(), "by another") != 0 ||
      pthread_setname_np(other.native_handle(), "sixteen letters!") != ERANGE)
    std::abort();
  step = 2;
  other.join();
}

int count_mappings() {
  std::FILE* maps = std::fopen("/proc/self/maps", "r");
  int lines = 0;
  for (int c = 0; (c = std::fgetc(maps)) != EOF;) lines += c == '\n';
  std::fclose(maps);
  return lines;
}

// Prints how many mappings the process gained after the first load.
void plugins(const char* path) {
  int at_first = 0;
  for (unsigned i = 0; i < 1000; ++i) {
    void* plugin = dlopen(path, RTLD_NOW);
    reinterpret_cast<void (*)(unsigned)>(dlsym(plugin, "run"))(i);
    dlclose(plugin);
    if (dlopen(path, RTLD_NOW | RTLD_NOLOAD) != nullptr) std::abort();
    usleep(1);  // The kernel looks at the thread's rseq descriptor when it is switched out.
    if (i == 0) at_first = count_mappings();
  }
  std::printf("%d\n", count_mappings() - at_first);
}

// Any system call but the futex that wakes the recorder, and exit, kills the process.
void no_system_calls() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 2, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    std::abort();
  for (unsigned n = 0; n < 100'000; ++n) WEFT_EVENT("test:tick", (writer, 0U), (n, n));
  _exit(0);
}

// With the trap flag set, the thread gets a signal after every instruction.
void single_steps() {
#if defined(__x86_64__)
  std::signal(SIGTRAP, [](int) {});
  asm volatile("add $-128, %%rsp; pushf; orq $0x100, (%%rsp); popf; sub $-128, %%rsp" ::
                   : "cc", "memory");
  for (unsigned n = 0; n < 3; ++n) WEFT_EVENT("test:tick", (writer, 0U), (n, n));
  _exit(0);
#endif
}

void every_length() {
  std::string text;
  for (int length = 0; length < 200; ++length) {
    WEFT_EVENT("test:text", (text, text), (length, length));
    text += static_cast<char>('a' + length % 23);
  }
}

void empty_strings() {
  using namespace std::string_view_literals;
  for (int i = 0; i < 400; ++i) {
    const char* first = i % 3 == 0 ? "" : "first";
    WEFT_EVENT("test:text", (i, i), (first, first),
               (second, i % 5 == 0   ? ""sv
                        : i % 7 == 0 ? "\0hidden"sv
                                     : "second"sv));
    WEFT_PRINTF("%d%s", i, first);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::pair<std::string_view, void (*)()> cases[] = {
      {"signals", signals},
      {"fault_inside_event", fault_inside_event},
      {"exiting_threads", exiting_threads},
      {"forks", forks},
      {"closed_descriptors", closed_descriptors},
      {"renames", renames},
      {"no_system_calls", no_system_calls},
      {"single_steps", single_steps},
      {"every_length", every_length},
      {"empty_strings", empty_strings}};
  if (argc == 3) plugins(argv[2]);
  for (const auto& [name, run] : cases) {
    if (argc == 2 && name == argv[1]) run();
  }
}
