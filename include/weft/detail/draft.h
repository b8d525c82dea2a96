/* Collects an event's fields. Types are constants, so an optimiser reduces all this to a few moves
 * and one call. */
#ifndef WEFT_DETAIL_DRAFT_H_
#define WEFT_DETAIL_DRAFT_H_

#include "abi.h"
#include "fields.h"

struct weft_draft_ {
  struct weft_piece_* pieces;
  size_t count;
  size_t size;
  uint32_t empties;
  /* The same fields, packed for weft_write_small_ while they fit. */
  int is_small;
  uint64_t low, high, types;
  /* And for weft_try_sequence_, if there is one string or array. */
  size_t sequences, head_size, tail_size, data_size;
  const void* data;
  uint64_t tail;
};

#if defined(__x86_64__)
/* A short cut for weft_write_, which is called if this returns 0. The fields are up to 16 bytes in
 * `low` and `high`, one byte or more at `data`, and up to 8 bytes in `tail`. No string is empty.
 * `sizes` has the data's in 32 bits, then the first part's in 8, then the sum of first and last. */
#ifdef __cplusplus
extern "C"
#endif
    WEFT_API_ uint64_t
    weft_try_sequence_(const struct weft_site_* site, uint64_t low, uint64_t high, uint64_t tail,
                       const void* data, uint64_t sizes);
#endif

/* 0 if the site is off, 1 if it is on, and anything else if it must be resolved. */
WEFT_INLINE_ uint64_t weft_state_of_(const struct weft_site_* site) {
  const uint64_t now =
      __atomic_load_n(__atomic_load_n(&weft_generation_, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
  return __atomic_load_n(&site->seen, __ATOMIC_RELAXED) - now;
}

WEFT_INLINE_ int weft_is_on_(struct weft_site_* site, const char* text) {
  const uint64_t state = weft_state_of_(site);
  if (__builtin_expect(state == 0, 1)) return 0;
  if (__builtin_expect(state == 1, 1)) return 1;
#if defined(__clang__)
  /* clang binds calls lazily. An older libweft must stop the program as it loads, and not when a
   * recorder attaches. */
  __asm__ volatile("" : : "r"(&weft_resolve_function_));
#endif
  return weft_resolve_(site, text);
}

WEFT_INLINE_ int weft_is_function_on_(struct weft_site_* site, char* text, const char* function,
                                      const char* signature, const char* fields) {
  const uint64_t state = weft_state_of_(site);
  if (__builtin_expect(state == 0, 1)) return 0;
  return __builtin_expect(state == 1, 1) ||
         weft_resolve_function_(site, text, function, signature, fields);
}

WEFT_INLINE_ void weft_add_piece_(struct weft_draft_* draft, int type, uint64_t word,
                                  size_t word_size, const void* data, size_t data_size) {
  struct weft_piece_* piece = &draft->pieces[draft->count++];
  piece->word = word;
  piece->data = data;
  piece->data_size = WEFT_CAST_(uint32_t, data_size);
  piece->word_size = WEFT_CAST_(uint16_t, word_size);
  piece->type = WEFT_CAST_(uint16_t, type);
  draft->size += word_size + data_size;
}

/* The size of a scalar type: one hex digit for each, from the right. */
WEFT_INLINE_ size_t weft_size_of_(int type) {
  return 0x8184842184210U >> (4 * type) & 15;
}

WEFT_INLINE_ void weft_pack_(struct weft_draft_* draft, uint64_t bits, size_t size) {
  const size_t at = draft->sequences == 0 ? draft->head_size : draft->tail_size;
  if (draft->sequences == 0) {
    if (at < 8) draft->low |= bits << 8 * at;
    if (at < 8 && at + size > 8) draft->high |= bits >> (64 - 8 * at);
    if (at >= 8 && at < 16) draft->high |= bits << 8 * (at - 8);
    draft->head_size += size;
  } else {
    if (at < 8) draft->tail |= bits << 8 * at;
    draft->tail_size += size;
  }
}

WEFT_INLINE_ void weft_add_scalar_(struct weft_draft_* draft, int type, uint64_t bits) {
  const size_t size = weft_size_of_(type);
  if (size < 8) bits &= (UINT64_C(1) << 8 * size) - 1;
  weft_pack_(draft, bits, size);
  if (draft->head_size > 16 || draft->count >= 8) {
    draft->is_small = 0;
  } else {
    draft->types |= WEFT_CAST_(uint64_t, type) << 8 * draft->count;
  }
  weft_add_piece_(draft, type, bits, size, WEFT_NULL_, 0);
}

struct weft_styled_ {
  uint64_t bits;
  int type;
  const char* style;
};

WEFT_INLINE_ struct weft_styled_ weft_styled_of_(uint64_t bits, int type, const char* style) {
  const struct weft_styled_ styled = {bits, type, style};
  return styled;
}

WEFT_INLINE_ void weft_add_styled_(struct weft_draft_* draft, int type, struct weft_styled_ value) {
  (void)type;
  weft_add_scalar_(draft, value.type, value.bits);
  draft->pieces[draft->count - 1].data = value.style;
  draft->is_small = 0;
}

WEFT_INLINE_ void weft_add_sequence_(struct weft_draft_* draft, int type, const void* data,
                                     size_t count, size_t element_size) {
  /* Any count past 16 bits makes the event too big; the cap keeps the sums from wrapping. */
  if (count > 0x10000) count = 0x10000;
  draft->is_small = 0;
  weft_pack_(draft, count, 2);
  ++draft->sequences;
  draft->data = data;
  draft->data_size = count * element_size;
  weft_add_piece_(draft, type, count, 2, data, count * element_size);
}

WEFT_INLINE_ void weft_add_text_(struct weft_draft_* draft, int type, const char* text,
                                 size_t size) {
  const int empty = size == 0 || (type == WEFT_STRING_VIEW_ && text[0] == 0);
  draft->empties |= WEFT_CAST_(uint32_t, empty) << draft->count;
  weft_add_sequence_(draft, type, text, size, 1);
}

WEFT_INLINE_ void weft_add_float_(struct weft_draft_* draft, int type, float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  weft_add_scalar_(draft, type, bits);
}

WEFT_INLINE_ void weft_add_double_(struct weft_draft_* draft, int type, double value) {
  uint64_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  weft_add_scalar_(draft, type, bits);
}

/* No C string holds a NUL, so one that ends in it can stand for a null pointer. */
#define WEFT_NULL_TEXT_ "(null)"

WEFT_INLINE_ void weft_add_cstring_(struct weft_draft_* draft, int type, const char* text) {
  weft_add_text_(draft, type, text ? text : WEFT_NULL_TEXT_,
                 text ? __builtin_strlen(text) : sizeof WEFT_NULL_TEXT_);
}

/* A character array need not end in NUL. */
WEFT_INLINE_ void weft_add_chars_(struct weft_draft_* draft, const char* text, size_t capacity) {
  const char* end = WEFT_CAST_(const char*, __builtin_memchr(text, 0, capacity));
  weft_add_text_(draft, WEFT_CSTRING_, text, end ? WEFT_CAST_(size_t, end - text) : capacity);
}

WEFT_INLINE_ void weft_add_bytes_(struct weft_draft_* draft, int type, struct weft_bytes_ bytes) {
  weft_add_sequence_(draft, type, bytes.data, bytes.size, 1);
}

#if defined(__x86_64__)
/* For up to 6 fields. */
WEFT_INLINE_ uint64_t weft_send_sequence_(struct weft_site_* site,
                                          const struct weft_draft_* draft) {
  struct weft_piece_ pieces[6];
  /* An id with its top bit set stands for a filter. */
  if (__builtin_expect(draft->data_size != 0 && draft->empties == 0 &&
                           __atomic_load_n(&site->id, __ATOMIC_RELAXED) >> 63 == 0,
                       1)) {
    const uint64_t time = weft_try_sequence_(
        site, draft->low, draft->high, draft->tail, draft->data,
        draft->data_size | draft->head_size << 32 | (draft->head_size + draft->tail_size) << 40);
    if (__builtin_expect(time != 0, 1)) return time;
  }
  /* Since only this copy is passed on, the compiler stores no piece in the usual case. */
  pieces[0] = draft->pieces[0];
  if (draft->count > 1) pieces[1] = draft->pieces[1];
  if (draft->count > 2) pieces[2] = draft->pieces[2];
  if (draft->count > 3) pieces[3] = draft->pieces[3];
  if (draft->count > 4) pieces[4] = draft->pieces[4];
  if (draft->count > 5) pieces[5] = draft->pieces[5];
  return weft_write_(site, pieces, draft->count, draft->size, draft->empties);
}
#endif

WEFT_INLINE_ uint64_t weft_send_(struct weft_site_* site, const struct weft_draft_* draft) {
  if (draft->is_small)
    return weft_write_small_(site, draft->low, draft->high, draft->size, draft->types);
#if defined(__x86_64__)
  if (draft->sequences == 1 && draft->head_size <= 16 && draft->tail_size <= 8 &&
      draft->count <= 6 && draft->head_size + draft->data_size + draft->tail_size == draft->size)
    return weft_send_sequence_(site, draft);
#endif
  return weft_write_(site, draft->pieces, draft->count, draft->size, draft->empties);
}

struct weft_span_ {
  struct weft_span_site_* site;
  struct weft_begun_ begun;
};

WEFT_INLINE_ void weft_begin_span_(struct weft_span_* span, const struct weft_draft_* draft) {
  struct weft_site_* site = &span->site->begin;
  if (draft->is_small) {
    span->begun = weft_begin_small_(site, draft->low, draft->high, draft->size, draft->types);
  } else {
    span->begun.began = weft_send_(site, draft);
    if (span->begun.began != 0) span->begun.outer = weft_enter_span_(span->begun.began);
  }
}

WEFT_INLINE_ void weft_leave_span_(const struct weft_span_* span) {
  if (span->begun.began != 0) weft_exit_span_(span->site, span->begun.began, span->begun.outer);
}

#endif
