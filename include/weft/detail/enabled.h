/* What each kind of tracepoint expands to. */
#ifndef WEFT_DETAIL_ENABLED_H_
#define WEFT_DETAIL_ENABLED_H_

#ifdef __cplusplus
#include "types_cxx.h"
#else
#include "types_c.h"
#endif

#define WEFT_FIELD_NAME_(if_pair, name, value) if_pair(" " name)
#define WEFT_TEXT_(kind, name, count, ...) \
  kind name WEFT_EACH_(count, WEFT_FIELD_NAME_, __VA_ARGS__)

/* An ELF note for `weft list`: the site's text, file and line. It is not loaded into memory. */
#define WEFT_NOTE_(text) \
  __asm__ __inline__(".pushsection .note.weft,\"\",%note\n"                        \
                     ".balign 4\n"                                                 \
                     ".long 5, 7762f-7761f, 1\n"                                   \
                     ".asciz \"weft\"\n"                                           \
                     ".balign 4\n"                                                 \
                     "7761: .asciz \"" text "\", " WEFT_EXPANDED_STRING_(__FILE__) \
                     ", \"" WEFT_EXPANDED_STRING_(__LINE__) "\"\n"                 \
                     "7762: .balign 4\n"                                           \
                     ".popsection")

/* `finish` ends the full expression that adds the fields, so their temporaries are still alive. */
#define WEFT_IF_ON_(site, text, level, ...) \
  WEFT_IF_(weft_is_on_(site, text level), text, __VA_ARGS__)
#define WEFT_IF_(is_on, text, count, adds, finish)                                                 \
  if (is_on) {                                                                                     \
    struct weft_piece_ weft_pieces[(count) + 1];                                                   \
    struct weft_draft_ weft_draft = {weft_pieces, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, WEFT_NULL_, 0}; \
    WEFT_NOTE_(text);                                                                              \
    WEFT_UNWRAP_ adds finish;                                                                      \
  }
#define WEFT_UNWRAP_(...) __VA_ARGS__

#define WEFT_CHECK_ALL_(name, count, ...)          \
  WEFT_CHECK_(name, count)                         \
  WEFT_EACH_(count, WEFT_CHECK_PAIR_, __VA_ARGS__) \
  WEFT_EACH_(count, WEFT_CHECK_FIELD_, __VA_ARGS__)

#define WEFT_POINT_(kind, name, level, first_add, count, ...)                             \
  do {                                                                                    \
    WEFT_CHECK_ALL_(name, count, __VA_ARGS__)                                             \
    WEFT_STATIC_SITE_(weft_site_)                                                         \
    WEFT_IF_ON_(weft_site, WEFT_TEXT_(kind, name, count, __VA_ARGS__), level, count,      \
                (WEFT_UNWRAP_ first_add WEFT_EACH_(count, WEFT_ADD_FIELD_, __VA_ARGS__)), \
                (void)weft_send_(weft_site, &weft_draft))                                 \
  } while (0)

#define WEFT_EVENT_(name, level, unused, ...) WEFT_POINT_("i", name, level, (), __VA_ARGS__)
#define WEFT_BEGIN_(name, level, id, ...) \
  WEFT_POINT_("B", name, level, (WEFT_ADD_ID_(id)), __VA_ARGS__)
#define WEFT_END_(name, level, id, ...) \
  WEFT_POINT_("E", name, level, (WEFT_ADD_ID_(id)), __VA_ARGS__)

#define WEFT_COUNTER_(name, level, value)                                         \
  do {                                                                            \
    WEFT_CHECK_(name, 1)                                                          \
    WEFT_CHECK_COUNT_(value)                                                      \
    WEFT_STATIC_SITE_(weft_site_)                                                 \
    WEFT_IF_ON_(weft_site, "c" name " value", level, 0, (WEFT_ADD_COUNT_(value)), \
                (void)weft_send_(weft_site, &weft_draft))                         \
  } while (0)

#define WEFT_SCOPE_(name, statics, is_on, unique, count, ...)                                  \
  WEFT_DECLARE_SPAN_(WEFT_JOIN_(weft_span_, unique), __extension__({                           \
                       WEFT_CHECK_ALL_(name, count, __VA_ARGS__)                               \
                       WEFT_STATIC_SITE_(weft_span_site_)                                      \
                       WEFT_UNWRAP_ statics struct weft_span_ weft_span = {weft_site, {0, 0}}; \
                       WEFT_IF_(is_on, WEFT_TEXT_("b", name, count, __VA_ARGS__), count,       \
                                (WEFT_EACH_(count, WEFT_ADD_FIELD_, __VA_ARGS__)),             \
                                weft_begin_span_(&weft_span, &weft_draft))                     \
                       weft_span;                                                              \
                     }))

#define WEFT_SPAN_(name, level, unique, ...)                                                      \
  WEFT_SCOPE_(name, (), weft_is_on_(&weft_site->begin, WEFT_TEXT_("b", name, __VA_ARGS__) level), \
              unique, __VA_ARGS__)

/* A function's name is no literal, so the library writes the text, and the note has `name`. */
#define WEFT_FUNCTION_(name, level, unique, ...) \
  WEFT_NAMED_LATER_(name, WEFT_TEXT_("", "", __VA_ARGS__) level, unique, __VA_ARGS__)
#define WEFT_NAMED_LATER_(name, fields, ...)                                                     \
  WEFT_SCOPE_(                                                                                   \
      name,                                                                                      \
      (WEFT_STATIC_TEXT_(sizeof __func__ + sizeof __PRETTY_FUNCTION__ + sizeof(fields) + 4)),    \
      weft_is_function_on_(&weft_site->begin, weft_text, __func__, __PRETTY_FUNCTION__, fields), \
      __VA_ARGS__)

/* The empty literal makes sure that the format is one: it is stored once, not with each event. */
#define WEFT_PRINTF_(level_or_space, ...)                        \
  do {                                                           \
    WEFT_STATIC_SITE_(weft_site_)                                \
    if (weft_is_on_(weft_site, "pweft:printf" level_or_space)) { \
      WEFT_NOTE_("pweft:printf msg");                            \
      weft_printf_(weft_site, "" __VA_ARGS__);                   \
    }                                                            \
  } while (0)

#endif
