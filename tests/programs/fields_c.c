/* One of every macro and field type that C has. */
#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <weft/trace.h>

#define size not_the_field_name
enum Colour { RED, GREEN };
struct Flags {
  unsigned small : 3;
  int negative : 5;
};
struct Named {
  char name[8];
};

static struct Named make_named(void) {
  const struct Named named = {"temp"};
  return named;
}

static int evaluations;
static int evaluate(int a, int b) {
  return ++evaluations + a + b;
}

static int leave_early(int early) {
  WEFT_SPAN("c:scope", (early, early));
  if (early) return 1;
  WEFT_SPAN("c:inner");
  return 0;
}

int main(void) {
  const struct Flags flags = {5, -3};
  const char* nothing = NULL;
  const char unterminated[3] = {'a', 'b', 'c'};
  WEFT_EVENT("c:empty");
  WEFT_EVENT("c:signed", (a, (int8_t)INT8_MIN), (b, (int16_t)INT16_MIN), (c, INT32_MIN),
             (d, INT64_MIN));
  WEFT_EVENT("c:unsigned", (a, (uint8_t)UINT8_MAX), (b, (uint16_t)UINT16_MAX), (c, UINT32_MAX),
             (d, UINT64_MAX));
  WEFT_EVENT("c:other", (yes, (bool)true), (f, 1.5F), (d, -0.1), (nan, (double)NAN),
             (p, (void*)0x1234), (colour, (enum Colour)GREEN));
  WEFT_EVENT("c:bits", (small, flags.small), (negative, flags.negative));
  WEFT_EVENT("c:text", (literal, "hello"), (null, nothing), (empty, ""), (word, "(null)"),
             (temporary, make_named().name), (bytes, WEFT_BYTES("\0\1\xff", 3)),
             (none, WEFT_BYTES(NULL, 9)));
  WEFT_EVENT("c:names", (size, 1), (errno, 2), (struct, 3), (a, 4), (a, 5), (_a, 6), (vtid, 7),
             (id, 8));
  WEFT_EVENT("c:sixteen", (a, 1), (b, 2), (c, 3), (d, 4), (e, 5), (f, 6), (g, 7), (h, 8), (i, 9),
             (j, 10), (k, 11), (l, 12), (m, 13), (n, 14), (o, 15), (p, 16));
  WEFT_EVENT("c:once", (value, evaluate(10, 20)));
  WEFT_COUNTER("c:count", -7);
  WEFT_COUNTER("c:load", 0.25F);
  WEFT_BEGIN("c:query", 99, (table, "users"));
  WEFT_END("c:query", 99);
  leave_early(1);
  leave_early(0);

  errno = ENOENT;
  WEFT_PRINTF("retry %d of %s: %5.2f%% %#lx %c \"%.*s\"\t%zu", -3, "db1", 99.5, 255L, 'x', 3,
              unterminated, (size_t)7);
  WEFT_PRINTF("%2$s %1$hhd %3$Lg: %m", (signed char)1, "then", 2.5L);
  WEFT_PRINTF("plain");
  return errno == ENOENT ? 10 * evaluations : 1;
}
