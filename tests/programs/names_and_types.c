/* Floods of thread names and of patterns of empty strings. Each event says what its thread's name
 * is, or which of its strings are empty.
 *
 * usage: names_and_types MODE COUNT
 * It says "ready" and reads a line before the flood, and says "done" and reads another after it. */

#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/trace.h>

static char name[16];
static int count;
static sem_t go, went;

static void set_name(pthread_t thread, int number) {
  snprintf(name, sizeof name, "job-%d", number);
  if (pthread_setname_np(thread, name) != 0) abort();
}

static void tell_name(void) {
  WEFT_EVENT("test:job", (name, name));
}

static void* follow(void* unused) {
  for (int i = 0; i < count; ++i) {
    sem_wait(&go);
    tell_name();
    sem_post(&went);
  }
  return unused;
}

static void* run_once(void* number) {
  set_name(pthread_self(), *(int*)number);
  tell_name();
  return NULL;
}

static void rename_another(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, follow, NULL);
  for (int i = 0; i < count; ++i) {
    set_name(thread, i);
    sem_post(&go);
    sem_wait(&went);
  }
  pthread_join(thread, NULL);
}

static void start_threads(void) {
  for (int i = 0; i < count; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_once, &i);
    pthread_join(thread, NULL);
  }
}

#define TEXT(bit) ((mask >> (bit)&1) != 0 ? "" : "text" #bit)

static void vary_strings(void) {
  for (int i = 0; i < count; ++i) {
    const int mask = rand() & 0x3fff;
    WEFT_EVENT("test:headers", (mask, mask), (s0, TEXT(0)), (s1, TEXT(1)), (s2, TEXT(2)),
               (s3, TEXT(3)), (s4, TEXT(4)), (s5, TEXT(5)), (s6, TEXT(6)), (s7, TEXT(7)),
               (s8, TEXT(8)), (s9, TEXT(9)), (s10, TEXT(10)), (s11, TEXT(11)), (s12, TEXT(12)),
               (s13, TEXT(13)), (odd, (_Bool)(mask & 1)));
    WEFT_PRINTF("%d,%s,%s,%s", mask, TEXT(0), TEXT(1), TEXT(2));
  }
}

static void say_and_wait(const char* word) {
  char line[16];
  puts(word);
  fflush(stdout);
  if (fgets(line, sizeof line, stdin) == NULL) clearerr(stdin);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  count = atoi(argv[2]);
  sem_init(&go, 0, 0);
  sem_init(&went, 0, 0);
  set_name(pthread_self(), -1);
  say_and_wait("ready");
  if (strcmp(argv[1], "strings") == 0) vary_strings();
  if (strcmp(argv[1], "another") == 0) rename_another();
  if (strcmp(argv[1], "threads") == 0) start_threads();
  for (int i = 0; strcmp(argv[1], "self") == 0 && i < count; ++i) {
    set_name(pthread_self(), i);
    tell_name();
  }
  say_and_wait("done");
  pthread_getname_np(pthread_self(), name, sizeof name);
  WEFT_EVENT("test:last", (name, name));
}
