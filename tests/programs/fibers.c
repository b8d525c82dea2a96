/* Fibers with nested spans, which one or two threads run in a random order. Each span's field `n`
 * is in an instant just before its end, so a test knows which end is whose.
 *
 *   fibers THREADS     or     fibers longjmp */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <weft/trace.h>

enum { kFibers = 6, kRequests = 20, kStackSize = 1 << 17 };

struct fiber {
  ucontext_t own, caller;
  int is_done;
  char stack[kStackSize];
};

static struct fiber fibers[kFibers];
static int spans;
static unsigned seed = 1;

static void maybe_yield(struct fiber* self) {
  if (rand_r(&seed) % 3 == 0) swapcontext(&self->own, &self->caller);
}

static void query(struct fiber* self) {
  const int n = spans++;
  WEFT_SPAN("f:query", (n, n), (table, "users"));
  maybe_yield(self);
  WEFT_EVENT("f:ending", (n, n));
}

static void serve(int index) {
  struct fiber* self = &fibers[index];
  for (int request = 0; request < kRequests; ++request) {
    const int n = spans++;
    WEFT_SPAN("f:request", (n, n));
    maybe_yield(self);
    query(self);
    query(self);
    WEFT_EVENT("f:ending", (n, n));
  }
  self->is_done = 1;
}

static int thread_count;
static int turn;
static int running = kFibers;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void run_one(struct fiber* fiber) {
  if (fiber->is_done) return;
  swapcontext(&fiber->caller, &fiber->own);
  running -= fiber->is_done;
}

static void* work(void* number) {
  pthread_mutex_lock(&mutex);
  while (running != 0) {
    if (turn != *(int*)number) {
      pthread_cond_wait(&changed, &mutex);
      continue;
    }
    run_one(&fibers[rand_r(&seed) % kFibers]);
    turn = rand_r(&seed) % thread_count;
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&mutex);
  return NULL;
}

static jmp_buf way_out;

static void jump_out(void) {
  WEFT_SPAN("j:left");
  longjmp(way_out, 1);
}

static void catch_jump(void) {
  WEFT_SPAN("j:outer");
  if (setjmp(way_out) == 0) jump_out();
}

static void prepare(int index) {
  struct fiber* fiber = &fibers[index];
  getcontext(&fiber->own);
  fiber->own.uc_link = &fiber->caller;
  fiber->own.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = kStackSize};
  makecontext(&fiber->own, (void (*)(void))serve, 1, index);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  if (strcmp(argv[1], "longjmp") == 0) {
    catch_jump();
    return 0;
  }
  for (int index = 0; index < kFibers; ++index) prepare(index);
  thread_count = strcmp(argv[1], "2") == 0 ? 2 : 1;
  int numbers[] = {0, 1};
  pthread_t other;
  pthread_create(&other, NULL, work, &numbers[1]);
  work(&numbers[0]);
  pthread_join(other, NULL);
  return 0;
}
