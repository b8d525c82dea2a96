/* Tracepoints under -DWEFT_DISABLE. Expressions stay in dead code, so that variables that only
 * tracepoints use do not draw warnings. */
#ifndef WEFT_DETAIL_DISABLED_H_
#define WEFT_DETAIL_DISABLED_H_

#include "abi.h"
#include "fields.h"

WEFT_INLINE_ void weft_no_save_(void) {}
#define weft_save weft_no_save_

static inline __attribute__((format(printf, 1, 2), unused)) void weft_no_printf_(const char* format,
                                                                                 ...) {
  (void)format;
}

#define WEFT_MENTION_(if_pair, name, value) if_pair((void)value, )
#define WEFT_NEVER_(...)  \
  do {                    \
    if (0) (__VA_ARGS__); \
  } while (0)

#define WEFT_BEGIN_(name, level, id, count, ...)                          \
  do {                                                                    \
    WEFT_EACH_(count, WEFT_CHECK_PAIR_, __VA_ARGS__)                      \
    WEFT_NEVER_(WEFT_EACH_(count, WEFT_MENTION_, __VA_ARGS__)(void)(id)); \
  } while (0)
#define WEFT_EVENT_(name, level, unused, ...) WEFT_BEGIN_(name, level, 0, __VA_ARGS__)
#define WEFT_SPAN_ WEFT_EVENT_
#define WEFT_FUNCTION_ WEFT_EVENT_
#define WEFT_ID_OF_(id) id
#define WEFT_END_ WEFT_BEGIN_
#define WEFT_COUNTER_(name, level, value) WEFT_NEVER_((void)value)
#define WEFT_STYLE_(style, value) value
#define WEFT_PRINTF_(level, ...) WEFT_NEVER_(weft_no_printf_(__VA_ARGS__))

#endif
