/* What compiled tracepoints and libweft agree on. Programs hold this layout, so it can only grow.
 */
#ifndef WEFT_DETAIL_ABI_H_
#define WEFT_DETAIL_ABI_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum weft_type_ {
  WEFT_UNSUPPORTED_ = 0,
  WEFT_I8_ = 1,
  WEFT_I16_ = 2,
  WEFT_I32_ = 3,
  WEFT_I64_ = 4,
  WEFT_U8_ = 5,
  WEFT_U16_ = 6,
  WEFT_U32_ = 7,
  WEFT_U64_ = 8,
  WEFT_F32_ = 9,
  WEFT_F64_ = 10,
  WEFT_BOOL_ = 11,
  WEFT_POINTER_ = 12,
  /* From here on, a 16-bit count comes before the content. */
  WEFT_CSTRING_ = 13,
  WEFT_STRING_VIEW_ = 14,
  WEFT_RAW_BYTES_ = 15,
  WEFT_ARRAY_OF_ = 16, /* plus the element's type */
  /* LTTng's texts. The first has no count, and ends in a NUL. The second may be padded with them.
   */
  WEFT_TERMINATED_TEXT_ = 28,
  WEFT_PADDED_TEXT_ = 29,
  WEFT_STYLED_ = 30, /* only while compiling: a WEFT_HEX or a WEFT_ENUM */
  /* Added to a string's type in a class of events in which it is always empty. */
  WEFT_EMPTY_ = 32
};

/* A tracepoint's state; all zeros at first. */
struct weft_site_ {
  uint64_t seen; /* the generation at which it was found off, or that plus one if on */
  uint64_t id;   /* which recording described it, and under which id */
  uint64_t ids_with_empties[2]; /* likewise, for events with empty strings */
  const char* text;             /* a letter for the kind, the name, then " field" for each field */
};

struct weft_span_site_ {
  struct weft_site_ begin;
  struct weft_site_ end;
  uint64_t longest; /* in clock ticks: a longer span has the flight recorder save */
};

/* One field: the low `word_size` bytes of `word`, then `data_size` bytes at `data`. An integer's
 * `data` is null, or a string that says how it is shown. */
struct weft_piece_ {
  uint64_t word;
  const void* data;
  uint32_t data_size;
  uint16_t word_size;
  uint16_t type;
};

#if __has_attribute(noplt)
#define WEFT_API_ __attribute__((visibility("default"), nothrow, noplt))
#else
#define WEFT_API_ __attribute__((visibility("default"), nothrow))
#endif

/* Points to an even number that changes whenever tracepoints may have to turn on or off. */
extern __attribute__((visibility("default"))) const uint64_t* weft_generation_;

WEFT_API_ int weft_resolve_(struct weft_site_* site, const char* text);
/* The same for a span that is named after its function, by __func__ and __PRETTY_FUNCTION__. It
 * first writes the site's text, for which `text` has the three strings' sizes and 4 bytes more. */
WEFT_API_ int weft_resolve_function_(struct weft_site_* site, char* text, const char* function,
                                     const char* signature, const char* fields);

/* These two return the event's time, or 0 if nothing is recording. The first takes up to 16 bytes
 * in up to 8 scalar fields, with a byte of `types` for each. `empties` has a bit for each field
 * that is an empty string. */
WEFT_API_ uint64_t weft_write_small_(struct weft_site_* site, uint64_t low, uint64_t high,
                                     size_t size, uint64_t types);
WEFT_API_ uint64_t weft_write_(struct weft_site_* site, const struct weft_piece_* pieces,
                               size_t count, size_t size, uint32_t empties);

/* A scoped span calls the first after its begin is written, and gives the result to the second.
 * They tell whether it ends as its thread's innermost, which under fibers it may not. */
WEFT_API_ uint64_t weft_enter_span_(uint64_t began);
WEFT_API_ void weft_exit_span_(struct weft_span_site_* site, uint64_t began, uint64_t outer);
/* weft_write_small_ and weft_enter_span_ in one call. */
struct weft_begun_ {
  uint64_t began; /* 0 if the span is not recorded */
  uint64_t outer;
};
WEFT_API_ struct weft_begun_ weft_begin_small_(struct weft_site_* site, uint64_t low, uint64_t high,
                                               size_t size, uint64_t types);
/* For a span that called neither: it is taken to be the innermost. */
WEFT_API_ void weft_end_span_(struct weft_span_site_* site, uint64_t began);
WEFT_API_ __attribute__((format(printf, 2, 3))) void weft_printf_(struct weft_site_* site,
                                                                  const char* format, ...);
WEFT_API_ void weft_save(void);

#ifdef __cplusplus
}
#endif

#endif
