/* weft's tracepoints, for C11 and C++17 with gcc or clang.
 *
 *   WEFT_SPAN("http:request", (id, r.id), (path, r.path));    ends with the scope
 *   WEFT_FUNCTION();                                          the same, named fn:Cache::get
 *   WEFT_EVENT("cache:miss", (key, r.key), (size, r.size));   an instant; zero to 16 fields
 *   WEFT_COUNTER("pool:busy", pool.busy());                   an int64 or a double
 *   WEFT_BEGIN("db:query", r.id, (table, "users"));           ends at WEFT_END, on any thread
 *   WEFT_END("db:query", r.id);
 *   WEFT_RESUME("db:query", r.id);                            works for it until the scope ends
 *   WEFT_PRINTF("retry %d of %s", attempt, host);             formatted when read
 *
 * A field's expression is evaluated once when the event is on, and not at all when it is off.
 * Tracepoints are async-signal-safe and keep errno. -DWEFT_DISABLE compiles them away.
 *
 * Names that end in an underscore, and the headers in detail/, are not for direct use. */
#ifndef WEFT_TRACE_H_
#define WEFT_TRACE_H_

#include "detail/fields.h"
#include "detail/levels.h"

#ifdef WEFT_DISABLE
#include "detail/disabled.h"
#else
#include "detail/enabled.h"
#endif

#define WEFT_EVENT(name, ...) WEFT_WITH_FIELDS_(WEFT_EVENT_, name, , ~, , ~, ##__VA_ARGS__)
#define WEFT_SPAN(name, ...) WEFT_WITH_FIELDS_(WEFT_SPAN_, name, , __COUNTER__, , ~, ##__VA_ARGS__)
#define WEFT_FUNCTION(...) \
  WEFT_WITH_FIELDS_(WEFT_FUNCTION_, "fn:__func__", , __COUNTER__, , ~, ##__VA_ARGS__)
#define WEFT_BEGIN(name, id, ...) WEFT_WITH_FIELDS_(WEFT_BEGIN_, name, , id, , ~, ##__VA_ARGS__)
#define WEFT_END(name, id, ...) WEFT_WITH_FIELDS_(WEFT_END_, name, , id, , ~, ##__VA_ARGS__)
#define WEFT_RESUME(name, value) WEFT_SPAN(name ".resume", (id, WEFT_ID_OF_(value)))
#define WEFT_RESUME_AT(level, name, value) \
  WEFT_SPAN_AT(level, name ".resume", (id, WEFT_ID_OF_(value)))
#define WEFT_COUNTER(name, ...) WEFT_COUNTER_(name, , (__VA_ARGS__))
#define WEFT_PRINTF(...) WEFT_PRINTF_(" ", __VA_ARGS__)

/* The same with a log level, such as WEFT_LEVEL_DEBUG, by which `weft record --level` chooses. */
#define WEFT_EVENT_AT(level, name, ...) \
  WEFT_WITH_FIELDS_(WEFT_EVENT_, name, WEFT_AT_(level), ~, , ~, ##__VA_ARGS__)
#define WEFT_SPAN_AT(level, name, ...) \
  WEFT_WITH_FIELDS_(WEFT_SPAN_, name, WEFT_AT_(level), __COUNTER__, , ~, ##__VA_ARGS__)
#define WEFT_FUNCTION_AT(level, ...) \
  WEFT_WITH_FIELDS_(WEFT_FUNCTION_, "fn:__func__", WEFT_AT_(level), __COUNTER__, , ~, ##__VA_ARGS__)
#define WEFT_BEGIN_AT(level, name, id, ...) \
  WEFT_WITH_FIELDS_(WEFT_BEGIN_, name, WEFT_AT_(level), id, , ~, ##__VA_ARGS__)
#define WEFT_END_AT(level, name, id, ...) \
  WEFT_WITH_FIELDS_(WEFT_END_, name, WEFT_AT_(level), id, , ~, ##__VA_ARGS__)
#define WEFT_COUNTER_AT(level, name, ...) WEFT_COUNTER_(name, WEFT_AT_(level), (__VA_ARGS__))
#define WEFT_PRINTF_AT(level, ...) WEFT_PRINTF_(WEFT_AT_(level), __VA_ARGS__)

/* A field's value: `size` raw bytes. */
#define WEFT_BYTES(pointer, size) weft_bytes_of_(pointer, size)
/* A field's value: an integer that is shown in hex, or with its label from a literal such as
 * "idle, busy, failed = -1, spare = 16 ... 31". */
#define WEFT_HEX(...) WEFT_STYLE_("x", (__VA_ARGS__))
#define WEFT_ENUM(value, labels) WEFT_STYLE_("e" labels, (value))

/* void weft_save(void) asks a flight recorder to save its history, and does not wait. */

#endif
