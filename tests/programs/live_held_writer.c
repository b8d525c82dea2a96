// A writer that is held up between reading its clock and committing, while another thread writes
// on. It is held until stdin gives a line. It needs `-C mono`, for which libweft calls the
// clock_gettime below.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <weft/trace.h>

static _Thread_local bool hold_next_reading;
static atomic_bool held;

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (hold_next_reading) {
    hold_next_reading = false;
    held = true;
    getchar();
  }
  return result;
}

static void* overtake(void* unused) {
  while (!held) usleep(1000);
  WEFT_EVENT("held:overtaker");
  fputs("overtaken\n", stderr);
  return unused;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, overtake, NULL);
  for (int n = 0; n < 2; ++n) {
    hold_next_reading = n == 1;
    WEFT_EVENT("held:writer", (n, n));
  }
  pthread_join(other, NULL);
  return 0;
}
