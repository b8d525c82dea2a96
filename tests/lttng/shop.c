// A program that knows only LTTng-UST. With PLUGGED, its provider is in a plug-in.
#ifdef PLUGGED
#define LTTNG_UST_TRACEPOINT_DEFINE
#define LTTNG_UST_TRACEPOINT_PROBE_DYNAMIC_LINKAGE
#else
#include <lttng/tracef.h>
#include <lttng/tracelog.h>
#include <lttng/ust-events.h>
#endif

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shop_provider.h"

#ifdef PLUGGED

static atomic_bool is_done;
static atomic_long rounds;

static void* keep_tracing(void* unused) {
  for (; !is_done; ++rounds) lttng_ust_tracepoint(shop, texts, "thread", "abcdefgh", 8);
  return unused;
}

// Unloads the provider again and again, under a thread that is in its code most of the time.
int main(int argc, char** argv) {
  pthread_t thread;
  if (argc != 2 || pthread_create(&thread, NULL, keep_tracing, NULL) != 0) return 2;
  for (int i = 0; i < 20; ++i) {
    lttng_ust_tracepoint(shop, tock, i, 0);
    void* plugin = dlopen(argv[1], RTLD_NOW);
    lttng_ust_tracepoint(shop, tick, i, 0);
    for (const long seen = rounds; rounds < seen + 2;) usleep(100);
    dlclose(plugin);
    if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != NULL) return 3;
  }
  is_done = 1;
  return pthread_join(thread, NULL);
}

#else

static void write_kinds(unsigned seed) {
  lttng_ust_tracepoint(shop, nothing);
  lttng_ust_tracepoint(shop, tick, -1, 2);
  lttng_ust_tracepoint(shop, tock, 3, -4);
  for (int n = -1; n < 8; ++n) lttng_ust_tracepoint(shop, state, n);
  lttng_ust_tracepoint(shop, texts, NULL, "ab", 4);
  lttng_ust_tracepoint(shop, texts, "caf\303\251 \"\n", "abcdefgh", 7);
  lttng_ust_tracepoint(shop, route, (struct in_addr){0x0100007f}, (struct in_addr){0x0200000a});
  errno = ENOENT;
  lttng_ust_tracef("%d of %s: %m", 3, "four");
  lttng_ust_tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR, "no %s", "luck");
  lttng_ust_tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG_UNIT, "%5.1f", 2.5);
  if (errno != ENOENT) exit(3);
  for (int round = 0; round < 50; ++round) {
    int32_t items[40];
    char text[80] = {0};
    for (int i = 0; i < 40; ++i) items[i] = rand_r(&seed) - RAND_MAX / 2;
    for (int i = rand_r(&seed) % 70; i >= 0; --i) text[i] = (char)(' ' + rand_r(&seed) % 95);
    const int64_t n = (int64_t)items[0] * items[1] >> rand_r(&seed) % 60;
    const size_t count = rand_r(&seed) % 40;
    lttng_ust_tracepoint(shop, small, n);
    lttng_ust_tracepoint(shop, numbers, n);
    lttng_ust_tracepoint(shop, lists, items, count);
    lttng_ust_tracepoint(shop, texts, text, text, 1 + count);
  }
}

static void write_edges(void) {
  static char big[200000];
  lttng_ust_tracepoint(shop, texts, "full", "full", 4);
  lttng_ust_tracepoint(shop, texts, "", "", 0);
  for (size_t size = 60000; size < sizeof big; size += 60000) {
    memset(big, 'x', size);
    lttng_ust_tracepoint(shop, texts, big, "", 0);
    lttng_ust_tracef("%s", big);
  }
  lttng_ust_tracef("%s", "");
}

static void* tick_in_thread(void* number) {
  lttng_ust_tracepoint(shop, tick, *(int*)number, 1);
  return NULL;
}

static void write_in_family(void) {
  const pid_t child = fork();
  int number = child == 0;
  pthread_t thread;
  pthread_create(&thread, NULL, tick_in_thread, &number);
  pthread_join(thread, NULL);
  lttng_ust_tracepoint(shop, tick, number, 0);
  if (child != 0) waitpid(child, NULL, 0);
}

static volatile sig_atomic_t signals;

static void on_alarm(int number) {
  lttng_ust_tracepoint(shop, texts, "handler", "HHHHHHHH", number / 2);
  ++signals;
}

static void write_under_signals(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
  const struct itimerval often = {{0, 50}, {0, 50}};
  setitimer(ITIMER_REAL, &often, NULL);
  for (int i = 0; i < 20000 || signals == 0; ++i)
    lttng_ust_tracepoint(shop, texts, "main", "mmmmmmmm", 3);
  signal(SIGALRM, SIG_IGN);
}

static void register_future_provider(void) {
  const struct lttng_ust_probe_desc future = {
      .struct_size = sizeof future, .provider_name = "future", .nr_events = 1, .major = 4};
  struct lttng_ust_registered_probe* registration = lttng_ust_probe_register(&future);
  if (registration == NULL) abort();
  lttng_ust_tracepoint(shop, tick, 1, 2);
  lttng_ust_probe_unregister(registration);
}

// Speaks as tests/programs/scripted.cpp does.
static void tick_on_request(void) {
  for (int count = 0; scanf(" tick %d", &count) == 1; fflush(stdout)) {
    for (int i = 0; i < count; ++i) lttng_ust_tracepoint(shop, tick, i, count);
    if (count != 0) write_kinds(1);
    printf("done %d\n", getpid());
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "kinds") == 0) write_kinds(argc > 2 ? atoi(argv[2]) : 1);
  if (strcmp(mode, "edges") == 0) write_edges();
  if (strcmp(mode, "family") == 0) write_in_family();
  if (strcmp(mode, "signals") == 0) write_under_signals();
  if (strcmp(mode, "future") == 0) register_future_provider();
  if (strcmp(mode, "serve") == 0) tick_on_request();
  if (strcmp(mode, "ask") == 0) {
    printf("%d %d\n", lttng_ust_tracepoint_enabled(shop, tick) != 0,
           lttng_ust_tracepoint_enabled(shop, tock) != 0);
  }
  return 0;
}

#endif
