/* relative VERB NUMBER...: does the things that a server and its workers do, in order. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

static atomic_uint ticks;
static atomic_int stopping;
static pthread_t background;

static void check(int ok) {
  if (!ok) abort();
}

static void* tick_until_stopped(void* none) {
  while (!stopping) WEFT_EVENT("test:tick", (writer, 1U), (n, ticks++));
  return none;
}

/* Says whether any rings that it maps hold root's event, and then writes over them all. */
static void spoil(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char secret[] = "Root's secret";
  secret[0] = 'r';
  for (char line[256]; fgets(line, sizeof line, maps);) {
    if (!strstr(line, "weft-rings-")) continue;
    char* rest = NULL;
    char* start = (char*)strtoul(line, &rest, 16);
    const size_t size = (char*)strtoul(rest + 1, NULL, 16) - start;
    printf("%s\n", memmem(start, size, secret, strlen(secret)) ? "can read" : "cannot read");
    memset(start, 0x5a, size);
  }
  fflush(stdout);
  _exit(0);
}

static int is(const char* verb, const char* name) {
  return strcmp(verb, name) == 0;
}

int main(int argc, char** argv) {
  for (int i = 1; i + 1 < argc; i += 2) {
    const char* verb = argv[i];
    const long number = strtol(argv[i + 1], NULL, 10);
    if (is(verb, "tick")) {
      for (long n = 0; n < number; ++n) WEFT_EVENT("test:user", (uid, getuid()), (n, n));
    } else if (is(verb, "secret")) {
      WEFT_EVENT("test:secret", (text, "root's secret"));
    } else if (is(verb, "span")) {
      WEFT_SPAN("test:work");
      usleep(number * 1000);
    } else if (is(verb, "setuid")) {
      WEFT_SPAN("test:setuid");
      check(setuid(number) == 0);
    } else if (is(verb, "quietly")) { /* as setuid, with no event before it */
      check(setuid(number) == 0);
    } else if (is(verb, "chroot")) {
      check(chroot(".") == 0);
    } else if (is(verb,
                  "fork")) { /* the child does the next NUMBER steps, and the parent the rest */
      if (fork() == 0) {
        argc = i + 2 + 2 * (int)number;
      } else {
        wait(NULL);
        i += 2 * (int)number;
      }
    } else if (is(verb, "daemon")) {
      check(daemon(1, 0) == 0);
    } else if (is(verb, "await")) {
      while (access(argv[i + 1], F_OK) != 0) usleep(2000);
    } else if (is(verb, "touch")) {
      close(creat(argv[i + 1], 0666));
    } else if (is(verb, "start")) {
      check(pthread_create(&background, NULL, tick_until_stopped, NULL) == 0);
      while (ticks == 0) usleep(100);
    } else if (is(verb, "stop")) {
      stopping = 1;
      pthread_join(background, NULL);
      printf("%u\n", (unsigned)ticks);
    } else if (is(verb, "spoil")) {
      spoil();
    } else {
      abort();
    }
  }
  return 0;
}
