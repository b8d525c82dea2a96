// A program for perf to record. The tests build it themselves, in several ways.
//
//   profiled spin|nap|serve|jit MILLISECONDS

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static long long duration;
static volatile unsigned long sink;

static long long cpu_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define BURN(ns)                                               \
  for (long long end = cpu_time() + (ns); cpu_time() < end;) { \
    for (int i = 0; i < 200000; ++i) sink += i;                \
  }

KEPT static void heavy(void){BURN(duration * 3 / 4)}

KEPT static void light(void){BURN(duration / 4)}

KEPT static void* work(void* name) {
  if (name) pthread_setname_np(pthread_self(), name);
  heavy();
  light();
  return NULL;
}

// In a second thread, and then in a child.
static void spin(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, "second thread");
  pthread_join(thread, NULL);
  if (fork() == 0) _exit(work(NULL) != NULL);
  wait(NULL);
}

KEPT static void nap(void) {
  light();
  usleep(duration * 4 / 1000);
  light();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int requests[2];

KEPT static void* server(void* unused) {
  pthread_setname_np(pthread_self(), "server");
  for (char byte; read(requests[0], &byte, 1) == 1;) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

// One of the server's turns waits for the lock.
static void serve(void) {
  pthread_t thread;
  if (pipe(requests) != 0) exit(1);
  pthread_create(&thread, NULL, server, NULL);
  for (int turn = 0; turn < 6; ++turn) {
    usleep(20000);
    if (turn == 3) pthread_mutex_lock(&lock);
    if (write(requests[1], "x", 1) != 1) exit(1);
    if (turn != 3) continue;
    heavy();
    pthread_mutex_unlock(&lock);
  }
  close(requests[1]);
  pthread_join(thread, NULL);
}

// Counts its argument down, in code that only a perf map names.
static void jit(void) {
#ifdef __aarch64__
  const unsigned code[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
  const unsigned char code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif
  char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  __builtin___clear_cache(page, page + sizeof code);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx %zx compiled code\n", (unsigned long)page, sizeof code);
  fclose(map);
  puts(path);
  void (*count_down)(long);
  memcpy(&count_down, &page, sizeof page);
  for (long long end = cpu_time() + duration; cpu_time() < end;) count_down(1000000);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  duration = atoll(arguments[2]) * 1000000;
  if (strcmp(arguments[1], "spin") == 0) spin();
  if (strcmp(arguments[1], "nap") == 0) nap();
  if (strcmp(arguments[1], "serve") == 0) serve();
  if (strcmp(arguments[1], "jit") == 0) jit();
  return 0;
}
