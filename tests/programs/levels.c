// Log levels, labels and hex fields in the macros. It is also compiled as C++.
#include <weft/trace.h>

enum State { kIdle, kBusy, kFailed = -1 };
#define STATES "idle, busy, failed = -1, out of range = 0x100000000, a\\, b = 4 ... 6"

int main(void) {
  const enum State states[] = {kBusy, kFailed};
  WEFT_SPAN_AT(WEFT_LEVEL_INFO, "app:run", (flags, WEFT_HEX(255)), (name, "x"));
  for (int i = 0; i < 2; ++i)
    WEFT_EVENT_AT(WEFT_LEVEL_WARNING, "app:state", (state, WEFT_ENUM(states[i], STATES)));
  WEFT_EVENT("app:plain", (a, WEFT_ENUM(5, STATES)), (b, WEFT_ENUM((unsigned char)9, STATES)));
  WEFT_BEGIN_AT(WEFT_LEVEL_DEBUG, "app:job", 1, (mask, WEFT_HEX((unsigned short)-2)));
  WEFT_END_AT(WEFT_LEVEL_DEBUG, "app:job", 1);
  WEFT_COUNTER_AT(10, "app:load", 3);
  WEFT_PRINTF_AT(WEFT_LEVEL_ERROR, "%d failed; sorry", 2);
  return 0;
}
