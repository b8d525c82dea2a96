/* Events that are described at run time, for language bindings and generated code. C11 or C++.
 *
 *   const struct weft_field fields[] = {{"key", WEFT_TYPE_STRING}, {"size", WEFT_TYPE_UINT64}};
 *   struct weft_event* miss =
 *       weft_describe(WEFT_KIND_EVENT, "cache:miss", WEFT_NO_LEVEL, fields, 2);
 *   ...
 *   if (weft_is_on(miss)) {
 *     const union weft_value values[] = {{.bytes = {key, key_size}}, {.u = size}};
 *     weft_write(miss, values);
 *   }
 *
 * weft_describe and weft_forget allocate and free. The other functions have the guarantees of the
 * macros: any thread or signal handler may call them, and they take no lock, allocate nothing and
 * keep errno. They do nothing with a null event. A description lasts through fork, and from one
 * recording to the next. */
#ifndef WEFT_DYNAMIC_H_
#define WEFT_DYNAMIC_H_

#include "detail/abi.h"
#include "detail/levels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum weft_kind {
  WEFT_KIND_EVENT,  /* as WEFT_EVENT */
  WEFT_KIND_SPAN,   /* as WEFT_SPAN. WEFT_RESUME is the span "NAME.resume" with a UINT64 "id" */
  WEFT_KIND_BEGIN,  /* as WEFT_BEGIN. The span's id is one more value, before those of the fields */
  WEFT_KIND_END,    /* as WEFT_END, likewise */
  WEFT_KIND_COUNTER /* as WEFT_COUNTER: one field, "value", an INT64 or a DOUBLE */
};

enum weft_field_type {
  WEFT_TYPE_INT8 = WEFT_I8_, /* these take weft_value.i */
  WEFT_TYPE_INT16 = WEFT_I16_,
  WEFT_TYPE_INT32 = WEFT_I32_,
  WEFT_TYPE_INT64 = WEFT_I64_,
  WEFT_TYPE_UINT8 = WEFT_U8_, /* .u */
  WEFT_TYPE_UINT16 = WEFT_U16_,
  WEFT_TYPE_UINT32 = WEFT_U32_,
  WEFT_TYPE_UINT64 = WEFT_U64_,
  WEFT_TYPE_BOOL = WEFT_BOOL_,
  WEFT_TYPE_POINTER = WEFT_POINTER_,
  WEFT_TYPE_FLOAT = WEFT_F32_, /* .d */
  WEFT_TYPE_DOUBLE = WEFT_F64_,
  WEFT_TYPE_STRING = WEFT_STRING_VIEW_, /* .bytes; it need not end in NUL, and may hold some */
  WEFT_TYPE_BYTES = WEFT_RAW_BYTES_,
  /* Added to the type of a number or a bool: .bytes has the elements, and their count. */
  WEFT_TYPE_ARRAY_OF = WEFT_ARRAY_OF_
};

#define WEFT_MOST_FIELDS 32

struct weft_field {
  const char* name;   /* of letters, digits and '_' */
  int type;           /* a weft_field_type */
  int is_hex;         /* for integers and arrays of them */
  const char* labels; /* null, or for an integer as in WEFT_ENUM: "idle, busy, failed = -1" */
};

union weft_value {
  int64_t i;
  uint64_t u;
  double d;
  struct {
    const void* data; /* null counts as empty */
    size_t size;
  } bytes;
};

struct weft_event;

/* Copies what it is given. `name` is "group:name", as for the macros, and `level` a WEFT_LEVEL_ or
 * WEFT_NO_LEVEL. Returns null with errno EINVAL for a bad kind, name, level or field, E2BIG for too
 * many fields or too long a description, or ENOMEM, whether or not anything is recording. */
WEFT_API_ struct weft_event* weft_describe(int kind, const char* name, int level,
                                           const struct weft_field* fields, size_t field_count);

/* No thread may use the event any more, nor have a scope of it open. What it wrote stays. */
WEFT_API_ void weft_forget(struct weft_event* event);

/* Whether it is being recorded. Writing checks this too: ask only to spare making the values. */
WEFT_API_ int weft_is_on(struct weft_event* event);

/* For any kind but WEFT_KIND_SPAN. `values` has one for each field, in order. Returns 0 if
 * the event is off or a filter left it out. */
WEFT_API_ int weft_write(struct weft_event* event, const union weft_value* values);

struct weft_scope {
  uint64_t began; /* 0 if the span is not recorded */
  uint64_t outer;
};

/* For WEFT_KIND_SPAN. Give each scope to weft_leave once: in any order, and on any thread. */
WEFT_API_ struct weft_scope weft_enter(struct weft_event* span, const union weft_value* values);
WEFT_API_ void weft_leave(struct weft_event* span, struct weft_scope scope);

/* An event begins with its site, so C and C++ find that it is off without a call. */
static inline __attribute__((unused)) int weft_is_on_inline_(struct weft_event* event) {
  const uint64_t now =
      __atomic_load_n(__atomic_load_n(&weft_generation_, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
#ifdef __cplusplus
  const weft_site_* site = reinterpret_cast<const weft_site_*>(event);
#else
  const struct weft_site_* site = (const struct weft_site_*)(const void*)event;
#endif
  return event && __atomic_load_n(&site->seen, __ATOMIC_RELAXED) != now && weft_is_on(event);
}
#define weft_is_on(event) weft_is_on_inline_(event)

#ifdef __cplusplus
}
#endif

#endif
