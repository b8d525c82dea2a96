/* Deduces a field's type in C. */
#ifndef WEFT_DETAIL_TYPES_C_H_
#define WEFT_DETAIL_TYPES_C_H_

#include "draft.h"

WEFT_INLINE_ void weft_add_pointer_(struct weft_draft_* draft, int type,
                                    const volatile void* pointer) {
  weft_add_scalar_(draft, type, (uintptr_t)pointer);
}

WEFT_INLINE_ void weft_add_signed_(struct weft_draft_* draft, int type, int64_t value) {
  weft_add_scalar_(draft, type, (uint64_t)value);
}

/* A `capacity` of 0 is unknown. */
WEFT_INLINE_ void weft_add_string_(struct weft_draft_* draft, size_t capacity, const char* text) {
  if (capacity != 0) {
    weft_add_chars_(draft, text, capacity);
  } else {
    weft_add_cstring_(draft, WEFT_CSTRING_, text);
  }
}

/* Never called: it takes the value that an assertion has refused, so that one error is enough. */
void weft_add_unsupported_(struct weft_draft_* draft, int type, ...);

/* clang-format off */
/* gcc's _Generic matches no bit-field, so those are found by class: 1 is integer, 5 is pointer. */
#define WEFT_TYPE_OF_(value)                                                                     \
  __extension__ _Generic(value,                                                                  \
      _Bool: WEFT_BOOL_, char: ((char)-1 < 0 ? WEFT_I8_ : WEFT_U8_),                             \
      signed char: WEFT_I8_, short: WEFT_I16_, int: WEFT_I32_,                                   \
      long: WEFT_I64_, long long: WEFT_I64_,                                                     \
      unsigned char: WEFT_U8_, unsigned short: WEFT_U16_, unsigned: WEFT_U32_,                   \
      unsigned long: WEFT_U64_, unsigned long long: WEFT_U64_,                                   \
      __int128: WEFT_UNSUPPORTED_, unsigned __int128: WEFT_UNSUPPORTED_,                         \
      float: WEFT_F32_, double: WEFT_F64_,                                                       \
      char*: WEFT_CSTRING_, const char*: WEFT_CSTRING_, struct weft_bytes_: WEFT_RAW_BYTES_,     \
      struct weft_styled_: WEFT_STYLED_,                                                         \
      default: __builtin_classify_type(value) == 1   ? WEFT_I64_                                 \
               : __builtin_classify_type(value) == 5 ? WEFT_POINTER_ : WEFT_UNSUPPORTED_)

#define WEFT_ADDER_OF_(value)                                                                    \
  _Generic((char (*)[1 + WEFT_TYPE_OF_(value)])0,                                                \
      char (*)[1 + WEFT_UNSUPPORTED_]: weft_add_unsupported_,                                    \
      char (*)[1 + WEFT_U64_]: weft_add_scalar_,                                                 \
      char (*)[1 + WEFT_F32_]: weft_add_float_,                                                  \
      char (*)[1 + WEFT_F64_]: weft_add_double_,                                                 \
      char (*)[1 + WEFT_POINTER_]: weft_add_pointer_,                                            \
      char (*)[1 + WEFT_CSTRING_]: weft_add_string_,                                             \
      char (*)[1 + WEFT_RAW_BYTES_]: weft_add_bytes_,                                            \
      char (*)[1 + WEFT_STYLED_]: weft_add_styled_,                                              \
      default: weft_add_signed_)

/* What an adder takes before the value: its type, or a string's capacity. An array of 0 or 1
 * characters, or of no stated size, stands for text that goes on past the end of its struct. */
#define WEFT_AS_TEXT_(value) \
  __extension__ _Generic(value, char*: value, const char*: value, default: "")
#define WEFT_IS_ARRAY_(text, size) __builtin_types_compatible_p(__typeof__(text), char[size])
#define WEFT_IS_BOUNDED_(text) \
  __extension__(WEFT_IS_ARRAY_(text, ) && !WEFT_IS_ARRAY_(text, 0) && !WEFT_IS_ARRAY_(text, 1))
#define WEFT_CAPACITY_OF_(text)                                                                  \
  (WEFT_IS_BOUNDED_(text) * sizeof(__builtin_choose_expr(WEFT_IS_BOUNDED_(text), text, "")))
#define WEFT_DETAIL_OF_(value)                                                                   \
  __builtin_choose_expr(WEFT_TYPE_OF_(value) == WEFT_CSTRING_,                                   \
                        WEFT_CAPACITY_OF_(WEFT_AS_TEXT_(value)), WEFT_TYPE_OF_(value))

#define WEFT_ADD_COUNT_(value)                                                                   \
  _Generic(value, float: weft_add_double_, double: weft_add_double_, default: weft_add_signed_)  \
  (&weft_draft, _Generic(value, float: WEFT_F64_, double: WEFT_F64_, default: WEFT_I64_), value),
/* clang-format on */

#define WEFT_ADD_FIELD_(if_pair, name, value) \
  if_pair(WEFT_ADDER_OF_(value)(&weft_draft, WEFT_DETAIL_OF_(value), value), )
#define WEFT_STYLE_(style, value)                                                                  \
  weft_styled_of_((uint64_t)(value),                                                               \
                  WEFT_TYPE_OF_(value) +                                                           \
                      0 * (int)sizeof(struct {                                                     \
                        _Static_assert(                                                            \
                            WEFT_TYPE_OF_(value) >= WEFT_I8_ && WEFT_TYPE_OF_(value) <= WEFT_U64_, \
                            "weft: WEFT_HEX and WEFT_ENUM take an integer or an enum");            \
                        char unused;                                                               \
                      }),                                                                          \
                  style)
#define WEFT_ID_OF_(id) ((uint64_t)(id))
#define WEFT_ADD_ID_(id) weft_add_scalar_(&weft_draft, WEFT_U64_, WEFT_ID_OF_(id)),

#define WEFT_CHECK_FIELD_(if_pair, name, value)                     \
  if_pair(_Static_assert(WEFT_TYPE_OF_(value) != WEFT_UNSUPPORTED_, \
                         "weft: unsupported type for field " name   \
                         ": use a number, a pointer, a string or WEFT_BYTES");)
#define WEFT_CHECK_COUNT_(value)                                                         \
  _Static_assert(WEFT_TYPE_OF_(value) >= WEFT_I8_ && WEFT_TYPE_OF_(value) <= WEFT_BOOL_, \
                 "weft: a counter must be an integer or a double");
#define WEFT_CHECK_(name, count) \
  _Static_assert((count) <= 16, "weft: an event has at most 16 fields");

#define WEFT_STATIC_SITE_(type)    \
  static struct type weft_storage; \
  struct type* const weft_site = &weft_storage;
#define WEFT_STATIC_TEXT_(size) static char weft_text[size];

/* gcc lets a goto skip a cleanup variable's initialiser, but not a variably modified type. */
#ifdef __clang__
#define WEFT_FORBID_JUMPS_(variable)
#else
#define WEFT_FORBID_JUMPS_(variable)                                                        \
  _Pragma("GCC diagnostic push")                                                            \
      _Pragma("GCC diagnostic ignored \"-Wvla\"") typedef char WEFT_JOIN_(                  \
          variable, _cannot_be_jumped_into)[1 + !weft_is_never_()] __attribute__((unused)); \
  _Pragma("GCC diagnostic pop")
WEFT_INLINE_ int weft_is_never_(void) {
  return 0;
}
#endif

#define WEFT_DECLARE_SPAN_(variable, ...) \
  WEFT_FORBID_JUMPS_(variable)            \
  const struct weft_span_ variable __attribute__((cleanup(weft_leave_span_), unused)) = __VA_ARGS__

#endif
