/* The preprocessor's part: turns (name, expression) pairs into a list that macros can walk. */
#ifndef WEFT_DETAIL_FIELDS_H_
#define WEFT_DETAIL_FIELDS_H_

#include <stddef.h>
#include <stdint.h>

#define WEFT_INLINE_ static inline __attribute__((always_inline, unused))

#ifdef __cplusplus
#define WEFT_NULL_ nullptr
#define WEFT_CAST_(type, value) static_cast<type>(value)
#define WEFT_ASSERT_ static_assert
#else
#define WEFT_NULL_ NULL
#define WEFT_CAST_(type, value) ((type)(value))
#define WEFT_ASSERT_ _Static_assert
#endif

struct weft_bytes_ {
  const void* data;
  size_t size;
};

WEFT_INLINE_ struct weft_bytes_ weft_bytes_of_(const void* data, size_t size) {
  const struct weft_bytes_ bytes = {data, data ? size : 0};
  return bytes;
}

/* Calls macro(name, level, extra, count, (WEFT_KEEP_, "field", (expression))...), padded to 16
 * fields. An argument that is no pair becomes (WEFT_DROP_, "its text", ~). `none` is empty: pasting
 * it onto a field keeps the field's name from being expanded before it is quoted. */
#define WEFT_WITH_FIELDS_(macro, name, level, extra, none, ...)                                 \
  WEFT_QUOTE_ALL_(macro, name, level, extra, none, WEFT_COUNT_(__VA_ARGS__), none##__VA_ARGS__, \
                  (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), (, ), \
                  (, ), (, ), (, ), (, ))
#define WEFT_QUOTE_ALL_(macro, name, level, extra, none, count, first, f1, f2, f3, f4, f5, f6, f7, \
                        f8, f9, f10, f11, f12, f13, f14, f15, f16, ...)                            \
  macro(name, level, extra, count, WEFT_FIELD_(#f1, WEFT_QUOTE_ none##f1),                         \
        WEFT_FIELD_(#f2, WEFT_QUOTE_ none##f2), WEFT_FIELD_(#f3, WEFT_QUOTE_ none##f3),            \
        WEFT_FIELD_(#f4, WEFT_QUOTE_ none##f4), WEFT_FIELD_(#f5, WEFT_QUOTE_ none##f5),            \
        WEFT_FIELD_(#f6, WEFT_QUOTE_ none##f6), WEFT_FIELD_(#f7, WEFT_QUOTE_ none##f7),            \
        WEFT_FIELD_(#f8, WEFT_QUOTE_ none##f8), WEFT_FIELD_(#f9, WEFT_QUOTE_ none##f9),            \
        WEFT_FIELD_(#f10, WEFT_QUOTE_ none##f10), WEFT_FIELD_(#f11, WEFT_QUOTE_ none##f11),        \
        WEFT_FIELD_(#f12, WEFT_QUOTE_ none##f12), WEFT_FIELD_(#f13, WEFT_QUOTE_ none##f13),        \
        WEFT_FIELD_(#f14, WEFT_QUOTE_ none##f14), WEFT_FIELD_(#f15, WEFT_QUOTE_ none##f15),        \
        WEFT_FIELD_(#f16, WEFT_QUOTE_ none##f16), ~)
/* If a pair follows it, it gives two arguments, of which the second is the field. Without a value
 * the comma before __VA_ARGS__ goes, and WEFT_NO_VALUE_ puts its own second argument first. */
#define WEFT_QUOTE_(name, ...) \
  WEFT_FIRST_(WEFT_NO_VALUE_, ##__VA_ARGS__(), ~), (WEFT_KEEP_, #name, (__VA_ARGS__))
#define WEFT_NO_VALUE_() ~, (WEFT_DROP_, "value", ~)
#define WEFT_FIELD_(text, ...) WEFT_FIELD_OR_((WEFT_DROP_, text, ~), __VA_ARGS__)
#define WEFT_FIELD_OR_(otherwise, ...) WEFT_SECOND_(__VA_ARGS__, otherwise, ~)
#define WEFT_FIRST_(first, ...) first
#define WEFT_SECOND_(first, second, ...) second
#define WEFT_KEEP_(...) __VA_ARGS__
#define WEFT_DROP_(...)

/* An empty argument, as in WEFT_FUNCTION(), is no mistake. Quoting a literal again adds
 * more than two characters only if it holds quotes. */
#define WEFT_CHECK_PAIR_(if_pair, text, value)                                       \
  WEFT_ASSERT_(if_pair(1 ||) sizeof(text) == 1,                                      \
               "weft: a field is a pair, such as (id, id): write (name, " text ")"); \
  if_pair(WEFT_ASSERT_(sizeof(#text) == sizeof(text) + 2,                            \
                       "weft: a field is a pair, such as (id, id): its name has no quotes");)

/* The number of arguments after the first; 17 stands for "too many". */
#define WEFT_COUNT_(...)                                                                          \
  WEFT_PICK_(__VA_ARGS__, 17, 17, 17, 17, 17, 17, 17, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, \
             5, 4, 3, 2, 1, 0, ~)
#define WEFT_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, \
                   count, ...)                                                                \
  count

#define WEFT_EACH_(count, op, ...) WEFT_EACH_##count(op, __VA_ARGS__)
#define WEFT_EACH_0(op, ...)
#define WEFT_EACH_1(op, field, ...) op field WEFT_EACH_0(op, __VA_ARGS__)
#define WEFT_EACH_2(op, field, ...) op field WEFT_EACH_1(op, __VA_ARGS__)
#define WEFT_EACH_3(op, field, ...) op field WEFT_EACH_2(op, __VA_ARGS__)
#define WEFT_EACH_4(op, field, ...) op field WEFT_EACH_3(op, __VA_ARGS__)
#define WEFT_EACH_5(op, field, ...) op field WEFT_EACH_4(op, __VA_ARGS__)
#define WEFT_EACH_6(op, field, ...) op field WEFT_EACH_5(op, __VA_ARGS__)
#define WEFT_EACH_7(op, field, ...) op field WEFT_EACH_6(op, __VA_ARGS__)
#define WEFT_EACH_8(op, field, ...) op field WEFT_EACH_7(op, __VA_ARGS__)
#define WEFT_EACH_9(op, field, ...) op field WEFT_EACH_8(op, __VA_ARGS__)
#define WEFT_EACH_10(op, field, ...) op field WEFT_EACH_9(op, __VA_ARGS__)
#define WEFT_EACH_11(op, field, ...) op field WEFT_EACH_10(op, __VA_ARGS__)
#define WEFT_EACH_12(op, field, ...) op field WEFT_EACH_11(op, __VA_ARGS__)
#define WEFT_EACH_13(op, field, ...) op field WEFT_EACH_12(op, __VA_ARGS__)
#define WEFT_EACH_14(op, field, ...) op field WEFT_EACH_13(op, __VA_ARGS__)
#define WEFT_EACH_15(op, field, ...) op field WEFT_EACH_14(op, __VA_ARGS__)
#define WEFT_EACH_16(op, field, ...) op field WEFT_EACH_15(op, __VA_ARGS__)
#define WEFT_EACH_17(op, ...)

#define WEFT_JOIN_(a, b) a##b
#define WEFT_STRING_(text) #text
#define WEFT_EXPANDED_STRING_(text) WEFT_STRING_(text)

#endif
