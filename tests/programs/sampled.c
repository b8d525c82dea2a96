/* sampled WHAT: does, inside a slow span, something that sampling could disturb, and prints what
 * came of it. It must print the same with and without weft. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <weft/trace.h>

static atomic_int counts[65];

static void count(int number) {
  ++counts[number];
}

static long cpu_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void spin(long ms) {
  for (const long until = cpu_ms() + ms; cpu_ms() < until;) {
  }
}

/* For a few ticks, with no system call and hardly any stack. */
static void spin_quietly(void) {
  for (long i = 0; i < 100000000; ++i) __asm__ volatile("");
}

static void in_thread(void* (*work)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

static void* drain(void* descriptor) {
  static char buffer[1 << 16];
  while (read((int)(intptr_t)descriptor, buffer, sizeof buffer) > 0) {
  }
  return NULL;
}

static void calls(void) {
  static char buffer[1 << 20];
  const int zero = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
  int ends[2], broken = 0;
  pthread_t reader;
  if (pipe(ends) != 0) abort();
  pthread_create(&reader, NULL, drain, (void*)(intptr_t)ends[0]);
  for (const long until = cpu_ms() + 200; cpu_ms() < until;) {
    struct epoll_event event;
    for (int i = 0; i < 10; ++i) broken += read(zero, buffer, sizeof buffer) != sizeof buffer;
    broken += write(ends[1], buffer, sizeof buffer) != sizeof buffer;
    broken += (usleep(20) != 0) + (poll(NULL, 0, 0) != 0) + (epoll_wait(epoll, &event, 1, 1) != 0);
  }
  printf("%d calls were cut short\n", broken);
}

static void signals(void) {
  sigset_t all, pending;
  sigfillset(&all);
  for (int number = 1; number <= 64; ++number) signal(number, count);
  spin(30);
  sigprocmask(SIG_BLOCK, &all, NULL);
  spin(30);
  sigpending(&pending);
  printf("waited for %d\n", sigtimedwait(&all, NULL, &(struct timespec){0, 1000000}));
  for (int number = 1; number <= 64; ++number) {
    if (counts[number] != 0 || sigismember(&pending, number) == 1) printf("got %d\n", number);
    signal(number, SIG_DFL);
  }
  sigprocmask(SIG_UNBLOCK, &all, NULL);
  spin(30);
}

static void profiler(void) {
  signal(SIGPROF, count);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
  while (counts[SIGPROF] < 10) spin(1);
  puts("its own profiler ran");
}

static int reading_end;
static atomic_int reader_tid, reads_ended;

static void* read_forever(void* unused) {
  reader_tid = gettid();
  for (char byte; read(reading_end, &byte, 1) < 0 && errno == EINTR;) ++reads_ended;
  return unused;
}

/* A tick that lands as a call begins leaves its signal to come together with the one that ends the
 * call. */
static void interruptions(void) {
  int ends[2], missed = 0;
  char path[64], text[8];
  pthread_t reader;
  if (pipe(ends) != 0) abort();
  reading_end = ends[0];
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count}, NULL);
  pthread_create(&reader, NULL, read_forever, NULL);
  while (reader_tid == 0) usleep(100);
  snprintf(path, sizeof path, "/proc/self/task/%d/syscall", reader_tid);
  const int call = open(path, O_RDONLY);
  for (const long until = cpu_ms() + 400; cpu_ms() < until;) {
    const int handled = counts[SIGUSR1], ended = reads_ended;
    pthread_kill(reader, SIGUSR1);
    while (counts[SIGUSR1] == handled || pread(call, text, sizeof text, 0) < 1 || text[0] == 'r')
      sched_yield();
    /* The first may come before the thread reads. */
    missed += reads_ended == ended && handled != 0;
  }
  printf("%d reads went on after a signal\n", missed);
}

static void* spin_in_thread(void* unused) {
  WEFT_SPAN("test:thread");
  spin(20);
  return unused;
}

static void fiber(void) {
  enum { kPage = 4096, kRoom = 512 };
  static ucontext_t outside, inside;
  char* pages = mmap(NULL, 3 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + kPage, kPage, PROT_READ | PROT_WRITE);
  getcontext(&inside);
  inside.uc_stack = (stack_t){.ss_sp = pages + kPage, .ss_size = kRoom};
  inside.uc_link = &outside;
  makecontext(&inside, spin_quietly, 0);
  swapcontext(&outside, &inside);
  puts("a fiber with no room to spare ran");
}

static void signal_stacks(void) {
  static char small[16384];
  stack_t old;
  sigaltstack(NULL, &old);
  printf("at first: %p, %zu, %d\n", old.ss_sp, old.ss_size, old.ss_flags);
  memset(small, 1, sizeof small);
  sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL);
  spin(30);
  sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &old);
  printf("its own: %d, untouched: %d\n", old.ss_sp == small, !memchr(small, 0, sizeof small));
  fiber();
}

static void use_much_stack(int number) {
  volatile char room[500000];
  room[0] = (char)number;
  spin(30);
  counts[number] = room[0];
}

static void deep_handler(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK},
            NULL);
  raise(SIGUSR1);
  printf("the handler returned: %d\n", counts[SIGUSR1] == SIGUSR1);
}

/* A wait in io_uring runs the kernel's pending work, and so would raise the timer's signal. */
static void uring(void) {
  struct io_uring_params parameters = {0};
  syscall(SYS_io_uring_setup, 4, &parameters);
  FILE* file = fopen("/proc/self/timers", "r");
  printf("no timer is left: %d\n", !file || fgetc(file) == EOF);
}

static atomic_int is_filtered;

static void* spin_until_filtered(void* unused) {
  while (!is_filtered) {
  }
  spin_quietly();
  is_filtered = 2;
  for (;;) {
  }
  return unused;
}

/* No thread may then even return from a signal handler. */
static void sandbox(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  pthread_t other;
  pthread_create(&other, NULL, spin_until_filtered, NULL);
  spin(20);
  if (syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
              &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) != 0) {
    abort();
  }
  is_filtered = 1;
  WEFT_SPAN("test:filtered");
  while (is_filtered != 2) {
  }
  _exit(0);
}

static void* spin_until_cancelled(void* unused) {
  for (;; pthread_testcancel()) spin(1);
  return unused;
}

/* glibc has its own uses for the signals that it reserves. */
static void threads(void) {
  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, spin_until_cancelled, NULL);
  for (int i = 0; i < 10; ++i) {
    spin(2);
    if (setgid(getgid()) != 0) abort();
  }
  pthread_cancel(thread);
  pthread_join(thread, &result);
  printf("cancelled: %d\n", result == PTHREAD_CANCELED);
  in_thread(spin_in_thread);
}

static void children(void) {
  int status = 0;
  if (fork() == 0) {
    timer_t own;
    struct itimerspec left;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &own);
    timer_settime(own, 0, &(struct itimerspec){.it_value = {1000, 0}}, NULL);
    spin_in_thread(NULL);
    in_thread(spin_in_thread);
    printf("the child's timer is there: %d\n", timer_gettime(own, &left) == 0);
    fflush(stdout);
    execlp("sh", "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done", NULL);
  }
  wait(&status);
  printf("status %d\n", status);
}

static void* do_nothing(void* unused) {
  return unused;
}

/* Each timer takes one of the signals that the user may have queued. */
static void many_threads(void) {
  int timers = 0;
  for (int i = 0; i < 2000; ++i) in_thread(do_nothing);
  FILE* file = fopen("/proc/self/timers", "r");
  for (char line[256]; file && fgets(line, sizeof line, file);) timers += !strncmp(line, "ID:", 3);
  printf("few timers are left: %d\n", timers < 100);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {{"calls", calls},
               {"signals", signals},
               {"profiler", profiler},
               {"interruptions", interruptions},
               {"fiber", fiber},
               {"signal-stacks", signal_stacks},
               {"deep-handler", deep_handler},
               {"uring", uring},
               {"sandbox", sandbox},
               {"threads", threads},
               {"children", children},
               {"many-threads", many_threads}};
  WEFT_SPAN("test:slow");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (argc > 1 && strcmp(argv[1], cases[i].name) == 0) cases[i].run();
  }
  return 0;
}
