#pragma once

#include "probe/rseq.h"
#include "probe/thread.h"
#include "ring/event_header.h"

#if defined(__x86_64__)
#include "probe/tsc_path.h"
#endif

namespace weft::probe {

// ring::try_append for the usual case alone: a described event, a thread with rseq that is where it
// was last time, a recent event before it, and room in the sub-buffer. Returns the event's time, or
// 0 with nothing changed.
template <bool kByCycles, class Fields>
[[gnu::always_inline]] inline std::uint64_t try_usual_case(std::uint64_t site_id, Fields fields,
                                                           std::size_t size) {
  // The epoch is read first, and the commit checks it, so it vouches for all that is read later.
  const std::uint64_t epoch = this_thread.epoch;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const Lane* const current = this_thread.lane;
  if (current == nullptr || (current->clock == ring::kCycleCounter) != kByCycles ||
      size > ring::kLargestPayload)
    return 0;
  const Lane& lane = *current;
  const ring::View& view = lane.view;
  ring::Ring& ring = *view.ring;
  const std::uint64_t id = site_id - lane.first_id;
  const ring::Cursor cursor{ring.commit.load(std::memory_order_acquire)};
  if (!view.fits(cursor, ring::kWideHeaderSize + size) || !view.holds(cursor)) [[unlikely]]
    return 0;

  const std::uint64_t time = kByCycles ? ring::read_cycles() : recording_time(lane.clock);
  if (!ring::time_is_near(time, ring.last_time.load(std::memory_order_relaxed))) [[unlikely]]
    return 0;
  const std::uint32_t thread = this_thread.word;
  const Claim claim = claim_on(lane, thread, epoch, time);
  std::uint8_t* to = view.data + cursor.position();
  if (id < ring::kCompactIds) [[likely]] {
    const ShortHeader header{ring::header_start(id, time, 0), thread};
    if (!commit_event<ring::kCompactHeaderSize>(claim, ring, cursor,
                                                cursor.after_event(ring::kCompactHeaderSize + size),
                                                to, header, fields)) {
      return 0;
    }
  } else {
    const ShortHeader header{ring::header_start(ring::kWideIdForm, time, id), thread};
    if (id >= ring::Descriptions::kIdLimit ||
        !commit_event<ring::kWideHeaderSize>(claim, ring, cursor,
                                             cursor.after_event(ring::kWideHeaderSize + size), to,
                                             header, fields)) {
      return 0;
    }
  }
  ring.last_time.store(time, std::memory_order_relaxed);
  return time;
}

template <class Fields>
std::uint64_t try_by_system_clock(std::uint64_t site_id, Fields fields, std::size_t size) {
  return try_usual_case<false>(site_id, fields, size);
}

#if !defined(__x86_64__)
template <class Fields>
[[gnu::always_inline]] inline std::uint64_t try_by_cycles(std::uint64_t site_id, Fields fields,
                                                          std::size_t size) {
  return try_usual_case<true>(site_id, fields, size);
}
[[gnu::always_inline]] inline std::uint64_t try_by_cycles(std::uint64_t site_id, NoFields,
                                                          std::size_t) {
  return try_usual_case<true>(site_id, SmallFields{}, 0);
}
#endif

}  // namespace weft::probe
