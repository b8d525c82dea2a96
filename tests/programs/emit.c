/* emit THREADS EVENTS [RATE]: each thread writes EVENTS numbered events, at RATE a second if given.
 * EVENTS may be 0, for "until SIGTERM, and at least one". Prints how many were written in all. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <weft/trace.h>

static long events_each;
static long rate;
static atomic_int stopping;
static atomic_long total;
static pthread_barrier_t together;

static void stop(int number) {
  (void)number;
  stopping = 1;
}

static void* write_events(void* argument) {
  const unsigned writer = (unsigned)(long)argument;
  const long burst = rate / 1000 + 1;
  const struct timespec pause = {0, rate != 0 ? 999999999 / rate * burst : 0};
  pthread_barrier_wait(&together);
  long count = 0;
  for (; count == 0 || (count != events_each && !stopping); ++count) {
    WEFT_EVENT("test:tick", (writer, writer), (n, (unsigned)count));
    if (rate != 0 && count % burst == 0) nanosleep(&pause, NULL);
  }
  total += count;
  /* All stay alive to the end, so that each needs a ring of its own. */
  pthread_barrier_wait(&together);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const long threads = strtol(argv[1], NULL, 10);
  events_each = strtol(argv[2], NULL, 10);
  rate = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
  signal(SIGTERM, stop);
  /* A caller blocks it so that it cannot come before the handler. */
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &term, NULL);
  pthread_barrier_init(&together, NULL, (unsigned)threads);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  pthread_t* ids = calloc(threads, sizeof *ids);
  for (long i = 0; i < threads; ++i) {
    if (pthread_create(&ids[i], &small, write_events, (void*)i) != 0) abort();
  }
  for (long i = 0; i < threads; ++i) pthread_join(ids[i], NULL);
  free(ids);
  printf("%ld\n", (long)total);
  return 0;
}
