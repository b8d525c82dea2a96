/* observer WHAT [NUMBER]: does something awkward between two events, and prints all that it can see
 * of the result. It must print the same with and without weft. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

static void show(const char* what, int failed) {
  printf("%s: %s\n", what, failed ? strerror(errno) : "ok");
}

/* The lines of a file of /proc that start with one of the words, or all of them. */
static void show_lines(const char* path, const char* words) {
  FILE* file = fopen(path, "r");
  for (char line[512]; file && fgets(line, sizeof line, file);) {
    char key[64];
    snprintf(key, sizeof key, " %.*s ", (int)strcspn(line, ":"), line);
    if (!words || strstr(words, key)) fputs(line, stdout);
  }
  if (file) fclose(file);
}

static void show_surroundings(void) {
  show_lines("/proc/self/status",
             " Umask Uid Gid Groups Threads SigPnd ShdPnd SigBlk SigIgn SigCgt CapEff NoNewPrivs "
             "Seccomp TracerPid Cpus_allowed VmLck ");
  show_lines("/proc/self/limits", NULL);
  show_lines("/proc/self/timerslack_ns", NULL);
  show_lines("/proc/self/oom_score_adj", NULL);
  show_lines("/proc/self/personality", NULL);
  printf("group %d, session %d, nice %d\n", getpgrp(), getsid(0), getpriority(PRIO_PROCESS, 0));
  for (char** variable = environ; *variable; ++variable) {
    if (strncmp(*variable, "WEFT_SEGMENT=", 13) != 0) puts(*variable);
  }
  DIR* descriptors = opendir("/proc/self/fd");
  for (struct dirent* entry; (entry = readdir(descriptors));) puts(entry->d_name);
  closedir(descriptors);
  show("wait", waitpid(-1, NULL, WNOHANG | __WALL) < 0);
}

static void show_adopter(void) {
  int done[2];
  if (pipe(done) != 0) abort();
  if (fork() == 0) {
    const pid_t parent = getpid();
    if (fork() != 0) _exit(0);
    while (getppid() == parent) usleep(1000);
    dprintf(1, "adopted by %d\n", getppid());
    _exit(0);
  }
  close(done[1]);
  show("read", read(done[0], done, 1) != 0);
}

static void* map(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void show_largest_mapping(void) {
  size_t pages = 0;
  for (size_t step = 1 << 22; step != 0; step /= 2) {
    void* memory = map((pages + step) << 12);
    if (memory != MAP_FAILED) munmap(memory, (pages += step) << 12);
  }
  printf("%zu pages fit\n", pages);
}

/* The mapping's flags, among which are "lo" if it is locked and "lf" if only once touched. */
static void show_locking(const void* address) {
  FILE* file = fopen("/proc/self/smaps", "r");
  int is_it = 0;
  for (char line[512]; fgets(line, sizeof line, file);) {
    unsigned long start = 0, end = 0;
    if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
      is_it = start <= (unsigned long)address && (unsigned long)address < end;
    if (is_it && strncmp(line, "VmFlags", 7) == 0) fputs(line, stdout);
  }
  fclose(file);
}

static void lock(int flags, size_t extra) {
  void* before = map(4096 + extra);
  show("mlockall", mlockall(flags) != 0);
  void* after = map(4096);
  unsigned char resident[2] = {0};
  mincore(before, 1, resident);
  mincore(after, 1, resident + 1);
  printf("resident: %d %d\n", resident[0] & 1, resident[1] & 1);
  const void* places[] = {before, after, &flags, (const void*)map, (const void*)puts};
  for (int i = 0; i < 5; ++i) show_locking(places[i]);
  show("3 MiB more", map(3 << 20) == MAP_FAILED);
}

int main(int argc, char** argv) {
  const char* what = argv[1];
  const long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  errno = EDOM;
  WEFT_EVENT("test:before");
  show("errno", 1);
  if (strcmp(what, "surroundings") == 0) show_surroundings();
  if (strcmp(what, "orphan") == 0) show_adopter();
  if (strcmp(what, "room") == 0) show_largest_mapping();
  if (strcmp(what, "lock") == 0) lock((int)number, 0);
  if (strcmp(what, "lock-much") == 0) lock((int)number, 16 << 20);
  if (strcmp(what, "lock-again") == 0) {
    mlockall(MCL_FUTURE);
    lock((int)number, 0);
  }
  if (strcmp(what, "limit") == 0) {
    const struct rlimit limit = {256 << 20, 256 << 20};
    show("setrlimit", setrlimit(RLIMIT_AS, &limit) != 0);
    show("245 MiB", map(245 << 20) == MAP_FAILED);
    show_lines("/proc/self/limits", NULL);
  }
  if (strcmp(what, "serve") == 0) {
    lock((int)number, 0);
    for (puts("ready"), fflush(stdout); getchar() != EOF; puts("done"), fflush(stdout))
      WEFT_EVENT("test:served");
  }
  WEFT_EVENT("test:after");
  return 0;
}
