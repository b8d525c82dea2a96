// Writes every kind of event once, and prints what printf makes of the formats that it traces.

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <weft/trace.h>

#define BOTH(...)             \
  do {                        \
    WEFT_PRINTF(__VA_ARGS__); \
    printf(__VA_ARGS__);      \
    putchar('\n');            \
  } while (0)

int main(void) {
  const char* volatile nothing = NULL;
  prctl(PR_SET_NAME, "kinds");
  {
    WEFT_SPAN("ctf:scope", (id, 7));
    WEFT_EVENT("ctf:types", (flag, (bool)true), (at, (void*)0x10), (none, nothing), (text, "hi"),
               (raw, WEFT_BYTES("\0\xff", 2)), (half, 0.5));
    WEFT_COUNTER("ctf:level", -3);
  }
  WEFT_BEGIN("ctf:job", 9, (name, "x"));
  WEFT_END("ctf:job", 9);
  BOTH("plain %%");
  BOTH("%hhd %hu %ld %zx %c %p", (signed char)300, (unsigned short)70000, -5L, sizeof(int), 'c',
       (void*)0x10);
  BOTH("%-*.*s|%+08.2f|%Lg", 6, 2, "text", 1.5, 2.5L);
  BOTH("%2$s %1$03d", 4, "second");
  errno = ENOENT;
  BOTH("%d: %m", 1);
  return 0;
}
