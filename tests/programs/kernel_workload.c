// Work whose kernel events are known. Each is a failing lseek, whose arguments carry the caller's
// pid (negated), a number and a mark.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

static pid_t process;

static void seek(long number, int mark) {
  lseek(-process, number, mark);
}

static void bracketed_seek(long number) {
  WEFT_EVENT("seek:before", (number, number));
  seek(number, 0);
  WEFT_EVENT("seek:after", (number, number));
}

static void* bracketing_thread(void* number) {
  bracketed_seek((intptr_t)number);
  return NULL;
}

// Mark 0 under the inherited name, and mark 1 as "taskNUMBER".
static void* renaming_task(void* number) {
  char name[32];
  snprintf(name, sizeof name, "task%ld", (long)(intptr_t)number);
  seek((intptr_t)number, 0);
  prctl(PR_SET_NAME, name);
  seek((intptr_t)number, 1);
  return NULL;
}

static void in_thread(void* (*work)(void*), long number) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, work, (void*)(intptr_t)number) != 0) exit(1);
  pthread_join(thread, NULL);
}

static void in_process(void* (*work)(void*), long number) {
  const pid_t child = fork();
  if (child < 0) exit(1);
  if (child == 0) {
    process = getpid();
    work((void*)(intptr_t)number);
    _exit(0);
  }
  waitpid(child, NULL, 0);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: kernel_workload seek|bracket|threads|tasks COUNT [FIRST]\n", stderr);
    return 2;
  }
  process = getpid();
  const char mode = strcmp(argv[1], "threads") == 0 ? 'h' : argv[1][0];
  const long first = argc > 3 ? atol(argv[3]) : 0;
  for (long number = first, end = first + atol(argv[2]); number < end; ++number) {
    if (mode == 's') seek(number, 0);
    if (mode == 'b') bracketed_seek(number);
    if (mode == 'h') in_thread(bracketing_thread, number);
    if (mode == 't') (number % 10 == 0 ? in_process : in_thread)(renaming_task, number);
  }
  return 0;
}
