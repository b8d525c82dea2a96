// The functions that <weft/trace.h> calls.

#include <weft/detail/draft.h>

#include <bit>
#include <cstdarg>
#include <utility>

#include "probe/describe.h"
#include "probe/event_class.h"
#include "probe/fast_path.h"
#include "probe/innermost_span.h"
#include "probe/judge.h"
#include "probe/printf_arguments.h"
#include "probe/slow_path.h"

namespace weft::probe {

constinit thread_local std::uint64_t innermost_began = 0;

namespace {

// Keeps the compiler from holding the parts in general registers, which it would have to save.
[[gnu::always_inline]] inline SmallFields in_vector_register(SmallFields value) {
#if defined(__x86_64__)
  asm volatile("" : "+x"(value));
#endif
  return value;
}

// A word that waits in a vector register, for the same reason.
template <class Word>
class Parked {
 public:
  explicit Parked(Word word)
      : words_(in_vector_register(SmallFields{std::bit_cast<std::uint64_t>(word), 0})) {}
  Word operator*() const {
    return std::bit_cast<Word>(std::uint64_t{in_vector_register(words_)[0]});
  }

 private:
  SmallFields words_;
};

std::uint64_t id_of(const weft_site_& site) {
  return __atomic_load_n(&site.id, __ATOMIC_ACQUIRE);
}

// The id for no empty strings or for the site's first pattern of them, which is all that most need.
// Any other pattern gives an id of no session.
std::uint64_t usual_id(const weft_site_& site, std::uint32_t empties) {
  if (empties == 0) [[likely]]
    return id_of(site);
  const std::uint64_t word = __atomic_load_n(&site.ids_with_empties[0], __ATOMIC_ACQUIRE);
  return word >> 48 == empties ? word & kIdBits : 0;
}

char kind_of(const weft_site_& site) {
  return __atomic_load_n(&site.text, __ATOMIC_RELAXED)[0];
}

[[gnu::noinline]] std::uint64_t write_small_slowly(weft_site_* site, SmallFields fields,
                                                   std::size_t size, SmallFields parked_types) {
  std::uint64_t types = parked_types[0];
  if (const std::uint64_t time = try_by_system_clock(id_of(*site), fields, size)) return time;
  weft_piece_ pieces[8];
  weft_draft_ draft{.pieces = pieces};
  for (unsigned __int128 rest = static_cast<unsigned __int128>(fields[1]) << 64 | fields[0];
       types != 0; types >>= 8) {
    const int type = static_cast<int>(types & 0xff);
    weft_add_piece_(&draft, type, static_cast<std::uint64_t>(rest), weft_size_of_(type), nullptr,
                    0);
    rest >>= 8 * weft_size_of_(type);
  }
  return write_slowly(*site, kind_of(*site), "", {pieces, pieces + draft.count}, size);
}

[[gnu::always_inline]] inline std::uint64_t try_by_any_clock(std::uint64_t id, Pieces fields,
                                                             std::size_t size) {
  const std::uint64_t time = try_by_cycles(id, fields, size);
  return time != 0 ? time : try_by_system_clock(id, fields, size);
}

[[gnu::noinline]] std::uint64_t try_tagged(std::uint64_t id, Pieces fields, std::size_t size,
                                           std::uint32_t empties) {
  const TaggedFields tagged(fields, size, empties);
  return try_by_any_clock(id, tagged.pieces(), tagged.size());
}

[[gnu::noinline]] std::uint64_t write_pieces_slowly(weft_site_* site, const weft_piece_* pieces,
                                                    std::size_t count, std::size_t size,
                                                    std::uint32_t empties, const char* format) {
  const Pieces fields{pieces, pieces + count};
  const std::uint64_t time = try_by_system_clock(usual_id(*site, empties), fields, size);
  return time != 0 ? time : write_slowly(*site, kind_of(*site), format, fields, size, empties);
}

// The fast path for the patterns of empty strings that have no usual_id().
[[gnu::noinline]] std::uint64_t write_other_pattern(weft_site_* site, const weft_piece_* pieces,
                                                    std::size_t count, std::size_t size,
                                                    std::uint32_t empties, const char* format) {
  const Pieces fields{pieces, pieces + count};
  if (const Lane* lane = this_thread.lane; lane != nullptr) {
    const EventClass known = known_class(*site, empties, lane->first_id);
    const std::uint64_t time = known.is_tagged ? try_tagged(known.id, fields, size, empties)
                                               : try_by_any_clock(known.id, fields, size);
    if (time != 0) return time;
  }
  return write_slowly(*site, kind_of(*site), format, fields, size, empties);
}

// Each function that writes has such a pair, for a site with a Mark. The second is tried first, and
// makes no call but in its tail.
template <auto kWrite>
[[gnu::noinline]] auto write_small_if_passed(weft_site_* site, std::uint64_t low,
                                             std::uint64_t high, std::size_t size,
                                             std::uint64_t types) {
  using Result = decltype(kWrite(site, low, high, size, types));
  weft_site_* const passed = judge(*site, SmallValues{low, high});
  return passed != nullptr ? kWrite(passed, low, high, size, types) : Result{};
}

template <auto kWrite>
[[gnu::noinline]] auto write_small_judged(weft_site_* site, std::uint64_t low, std::uint64_t high,
                                          std::size_t size, std::uint64_t types) {
  using Result = decltype(kWrite(site, low, high, size, types));
  const Mark mark = Mark::in(*site);
  const Parked own(site);
  const Parked own_size(size);
  const Parked own_types(types);
  if (is_plainly_rejected(mark, SmallValues{low, high})) return Result{};
  return write_small_if_passed<kWrite>(*own, low, high, *own_size, *own_types);
}

[[gnu::noinline]] std::uint64_t write_if_passed(weft_site_* site, const weft_piece_* pieces,
                                                std::size_t count, std::size_t size,
                                                std::uint32_t empties) {
  weft_site_* const passed = judge(*site, PieceValues{pieces, count});
  return passed != nullptr ? weft_write_(passed, pieces, count, size, empties) : 0;
}

[[gnu::noinline]] std::uint64_t write_judged(weft_site_* site, const weft_piece_* pieces,
                                             std::size_t count, std::size_t size,
                                             std::uint32_t empties) {
  if (size == kUnreadSize) [[unlikely]]
    return write_pieces_slowly(site, pieces, count, size, empties, "");
  const Mark mark = Mark::in(*site);
  const Parked own(site);
  const Parked own_size(size);
  if (is_plainly_rejected(mark, PieceValues{pieces, count})) return 0;
  return write_if_passed(*own, pieces, count, *own_size, empties);
}

[[gnu::always_inline]] inline std::uint64_t write_pieces(weft_site_* site,
                                                         const weft_piece_* pieces,
                                                         std::size_t count, std::size_t size,
                                                         std::uint32_t empties,
                                                         const char* format) {
  const std::uint64_t id = usual_id(*site, empties);
  if (empties != 0 && id == 0) [[unlikely]]
    return write_other_pattern(site, pieces, count, size, empties, format);
  const std::uint64_t time = try_by_cycles(id, Pieces{pieces, pieces + count}, size);
  if (time != 0) [[likely]]
    return time;
  return write_pieces_slowly(site, pieces, count, size, empties, format);
}

// The rest of weft_write_, whose arguments have waited in vector registers.
[[gnu::noinline]] std::uint64_t write_parked(Parked<weft_site_*> site,
                                             Parked<const weft_piece_*> pieces,
                                             Parked<std::size_t> count, std::size_t size) {
  return write_pieces_slowly(*site, *pieces, *count, size, 0, "");
}

[[gnu::noinline]] std::uint64_t write_with_empties(weft_site_* site, const weft_piece_* pieces,
                                                   std::size_t count, std::size_t size,
                                                   std::uint32_t empties) {
  return write_pieces(site, pieces, count, size, empties, "");
}

[[gnu::noinline]] weft_begun_ begin_small_slowly(weft_site_* site, SmallFields fields,
                                                 std::size_t size, SmallFields parked_types) {
  const std::uint64_t time = write_small_slowly(site, fields, size, parked_types);
  return {time, time != 0 ? std::exchange(innermost_began, time) : 0};
}

[[gnu::noinline]] std::uint64_t end_span_slowly(weft_span_site_& site) {
  if (const std::uint64_t time = try_by_system_clock(id_of(site.end), SmallFields{}, 0))
    return time;
  __atomic_store_n(&site.end.text, __atomic_load_n(&site.begin.text, __ATOMIC_RELAXED),
                   __ATOMIC_RELAXED);
  return write_slowly(site.end, 'e', "", {}, 0);
}

[[gnu::always_inline]] inline bool is_still_on(weft_span_site_& site) {
  return weft_is_on_(&site.begin, __atomic_load_n(&site.begin.text, __ATOMIC_RELAXED));
}

[[gnu::noinline]] void save_slow_span(std::uint64_t began, std::uint64_t ended) {
  if (ended > began) request_save(&ring::Header::span_requests, ended - began);
}

[[gnu::always_inline]] inline void save_if_slow(const weft_span_site_& site, std::uint64_t began,
                                                std::uint64_t ended) {
  if (ended - began > __atomic_load_n(&site.longest, __ATOMIC_RELAXED)) [[unlikely]]
    save_slow_span(began, ended);
}

[[gnu::noinline]] void end_nested_span_slowly(weft_span_site_& site, std::uint64_t began) {
  if (is_still_on(site)) save_if_slow(site, began, end_span_slowly(site));
}

// It makes no call but in its tail.
[[gnu::always_inline]] inline void end_nested_span(weft_span_site_& site, std::uint64_t began) {
  const std::uint64_t ended =
      weft_state_of_(&site.begin) == 1 ? try_by_cycles(id_of(site.end), NoFields{}, 0) : 0;
  if (ended == 0) [[unlikely]]
    return end_nested_span_slowly(site, began);
  save_if_slow(site, began, ended);
}

// An end has no strings, so the word for a class with empty ones is free for this class. The slow
// path knows only weft_site_::id, and so is given a stand-in for the site.
[[gnu::noinline]] std::uint64_t end_crossed_slowly(weft_span_site_& site, std::uint64_t id,
                                                   std::uint64_t began) {
  if (const std::uint64_t time = try_by_system_clock(id, SmallFields{began, 0}, sizeof began))
    return time;
  weft_span_site_ stand_in{
      .end = {.id = id, .text = __atomic_load_n(&site.begin.text, __ATOMIC_RELAXED)}};
  const weft_piece_ field{.word = began, .word_size = sizeof began, .type = WEFT_U64_};
  const std::uint64_t time =
      write_slowly(stand_in.end, 'e', " span_began", {&field, &field + 1}, sizeof began);
  if (stand_in.longest != 0 || stand_in.end.id != id) {
    __atomic_store_n(&site.longest, stand_in.longest, __ATOMIC_RELAXED);
    __atomic_store_n(&site.end.ids_with_empties[0], stand_in.end.id, __ATOMIC_RELEASE);
  }
  return time;
}

[[gnu::noinline]] void end_crossed_span(weft_span_site_& site, std::uint64_t began) {
  // All that is open on this thread now ends as crossed too, so readers need not keep its order.
  innermost_began = 0;
  if (!is_still_on(site)) return;
  const std::uint64_t id = __atomic_load_n(&site.end.ids_with_empties[0], __ATOMIC_ACQUIRE);
  const std::uint64_t ended = try_by_cycles(id, SmallFields{began, 0}, sizeof began);
  save_if_slow(site, began, ended != 0 ? ended : end_crossed_slowly(site, id, began));
}

}  // namespace
}  // namespace weft::probe

using namespace weft::probe;

WEFT_API_ int weft_resolve_(weft_site_* site, const char* text) {
  const ErrnoKeeper keeper;
  const Standing standing = follow_recorders();
  if (!standing.settled) return 0;
  const SessionUse session;
  const bool on =
      session && session->layout.token == standing.generation && is_selected(*session, text);
  __atomic_store_n(&site->text, text, __ATOMIC_RELEASE);
  __atomic_store_n(&site->seen, standing.generation + on, __ATOMIC_RELEASE);
  return on;
}

WEFT_API_ uint64_t weft_write_small_(weft_site_* site, uint64_t low, uint64_t high, size_t size,
                                     uint64_t types) {
  if (size > 16) __builtin_unreachable();
  const std::uint64_t id = id_of(*site);
  if (Mark{id}.exists()) [[unlikely]]
    return write_small_judged<weft_write_small_>(site, low, high, size, types);
  const SmallFields fields = in_vector_register(SmallFields{low, high});
  const SmallFields parked_types = in_vector_register(SmallFields{types, 0});
  const std::uint64_t time = try_by_cycles(id, fields, size);
  if (time != 0) [[likely]]
    return time;
  return write_small_slowly(site, fields, size, parked_types);
}

WEFT_API_ uint64_t weft_write_(weft_site_* site, const weft_piece_* pieces, size_t count,
                               size_t size, uint32_t empties) {
  const std::uint64_t id = id_of(*site);
  if (Mark{id}.exists()) [[unlikely]]
    return write_judged(site, pieces, count, size, empties);
  if (empties != 0) [[unlikely]]
    return write_with_empties(site, pieces, count, size, empties);
  const Parked own(site);
  const Parked own_pieces(pieces);
  const Parked own_count(count);
  const std::uint64_t time = try_by_cycles(id, Pieces{pieces, pieces + count}, size);
  if (time != 0) [[likely]]
    return time;
  return write_parked(own, own_pieces, own_count, size);
}

#if defined(__x86_64__)
WEFT_API_ uint64_t weft_try_sequence_(const weft_site_* site, uint64_t low, uint64_t high,
                                      uint64_t tail, const void* data, uint64_t sizes) {
  const AroundSequence fields{in_vector_register(SmallFields{low, high}), sizes >> 32 & 0xff, data,
                              sizes & UINT32_MAX, in_vector_register(SmallFields{tail, 0})};
  return try_by_cycles(id_of(*site), fields, fields.data_size + (sizes >> 40));
}
#endif

WEFT_API_ weft_begun_ weft_begin_small_(weft_site_* site, uint64_t low, uint64_t high, size_t size,
                                        uint64_t types) {
  if (size > 16) __builtin_unreachable();
  const std::uint64_t id = id_of(*site);
  if (Mark{id}.exists()) [[unlikely]]
    return write_small_judged<weft_begin_small_>(site, low, high, size, types);
  const SmallFields fields = in_vector_register(SmallFields{low, high});
  const SmallFields parked_types = in_vector_register(SmallFields{types, 0});
  const std::uint64_t time = try_by_cycles(id, fields, size);
  if (time != 0) [[likely]]
    return {time, std::exchange(innermost_began, time)};
  return begin_small_slowly(site, fields, size, parked_types);
}

WEFT_API_ uint64_t weft_enter_span_(uint64_t began) {
  return std::exchange(innermost_began, began);
}

WEFT_API_ void weft_exit_span_(weft_span_site_* site, uint64_t began, uint64_t outer) {
  if (innermost_began != began) [[unlikely]]
    return end_crossed_span(*site, began);
  innermost_began = outer;
  end_nested_span(*site, began);
}

WEFT_API_ void weft_end_span_(weft_span_site_* site, uint64_t began) {
  end_nested_span(*site, began);
}

WEFT_API_ void weft_printf_(weft_site_* site, const char* format, ...) {
  if (is_marked(*site) && (site = judge(*site, PieceValues{})) == nullptr) return;
  weft_piece_ pieces[weft::ring::Descriptions::kMostFields];
  weft_draft_ draft{.pieces = pieces};
  va_list arguments;
  va_start(arguments, format);
  const bool captured = capture_printf(format, arguments, draft);
  va_end(arguments);
  // Too many arguments: an event that is too big is counted, where a shortened one would mislead.
  const std::size_t size = captured ? draft.size : weft::ring::kLargestPayload + 1;
  write_pieces(site, pieces, draft.count, size, draft.empties, format);
}

WEFT_API_ void weft_save(void) {
  request_save(&weft::ring::Header::program_requests);
}
