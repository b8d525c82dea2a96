#pragma once

#include "probe/rseq.h"
#include "probe/thread.h"
#include "ring/event_header.h"

namespace weft::probe {

// ring::try_append for the usual case alone: a described event, a thread with rseq that is where it
// was last time, a recent event before it, and room in the sub-buffer. Returns the event's time, or
// 0 with nothing changed.
template <bool kCycles, class Fields>
[[gnu::always_inline]] inline std::uint64_t write_quickly(const Lane& lane, std::uint64_t epoch,
                                                          std::uint64_t site_id, Fields fields,
                                                          std::size_t size) {
  const ring::View& view = lane.view;
  ring::Ring& ring = *view.ring;
  const std::uint64_t id = site_id - lane.first_id;
  const ring::Cursor cursor{ring.commit.load(std::memory_order_acquire)};
  if (!view.fits(cursor, ring::kWideHeaderSize + size) || !view.holds(cursor)) [[unlikely]]
    return 0;

  const std::uint64_t time = kCycles ? ring::read_cycles() : ring::read_clock(lane.clock);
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
    if (id >= ring::Descriptions::kMostIds ||
        !commit_event<ring::kWideHeaderSize>(claim, ring, cursor,
                                             cursor.after_event(ring::kWideHeaderSize + size), to,
                                             header, fields)) {
      return 0;
    }
  }
  ring.last_time.store(time, std::memory_order_relaxed);
  return time;
}

// Apart, so that the cycle counter's path has no call to save registers for.
template <class Fields>
[[gnu::noinline]] std::uint64_t write_by_system_clock(const Lane& lane, std::uint64_t epoch,
                                                      std::uint64_t site_id, Fields fields,
                                                      std::size_t size) {
  return write_quickly<false>(lane, epoch, site_id, fields, size);
}

template <class Fields>
[[gnu::always_inline]] inline std::uint64_t try_fast_path(std::uint64_t site_id, Fields fields,
                                                          std::size_t size) {
  // The epoch is read first, and the commit checks it, so it vouches for all that is read later.
  const std::uint64_t epoch = this_thread.epoch;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const Lane* lane = this_thread.lane;
  if (lane == nullptr || size > ring::kLargestPayload) [[unlikely]]
    return 0;
  if (lane->clock != ring::kCycleCounter) [[unlikely]]
    return write_by_system_clock(*lane, epoch, site_id, fields, size);
  return write_quickly<true>(*lane, epoch, site_id, fields, size);
}

}  // namespace weft::probe
