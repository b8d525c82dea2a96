#pragma once

#include <cstring>
#include <optional>
#include <utility>

#include "ring/ring.h"

// The reader's side of the protocol in ring.h. The traced program can store anything in the ring,
// so every number read from it is checked before it is used as a size or an index.
namespace weft::ring {

// How far a reader has come.
struct Position {
  std::uint64_t sequence = 0;
  std::uint32_t offset = 0;
  std::uint64_t events = 0;  // all before this place, read or not
  std::uint64_t lost = 0;    // how much of Ring::lost has been reported
};

// Where the writer was at one moment.
struct Head {
  std::uint64_t sequence;
  Cursor cursor;
};

// A copy of consecutive events of one sub-buffer, and what went missing just before them.
struct Run {
  std::uint64_t overwritten = 0;
  std::uint64_t lost = 0;
  bool follows_damage = false;
  std::optional<std::uint64_t> base_time;  // for a run that starts a sub-buffer
  Position start;
  std::uint32_t size = 0;
  std::uint32_t events = 0;  // as the writer counted them
};

// Nothing if the cursor and its boundary do not agree.
inline std::optional<Head> read_head(const View& view) {
  // A writer that is two laps further on by the second load has reused the boundary.
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Cursor cursor{view.ring->commit.load(std::memory_order_acquire)};
    if (!view.holds(cursor)) continue;
    const std::uint64_t sequence = view.boundary(cursor).sequence.load(std::memory_order_acquire);
    const Cursor start = view.start_of(sequence);
    if (start.lap() == cursor.lap() && view.slot(start) == view.slot(cursor) &&
        sequence >> 62 == 0) {
      return Head{sequence, cursor};
    }
  }
  return std::nullopt;
}

// The bytes are in another core's cache. For a long run memcpy would use `rep movsb`, which on AMD
// fetches them at half this speed.
inline void copy_from_writer(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  constexpr std::size_t kLine = 64;
  constexpr std::size_t kAhead = 16 * kLine;
  std::size_t at = 0;
  for (; at + kAhead < size; at += kLine) {
    __builtin_prefetch(from + at + kAhead);
    std::memcpy(to + at, from + at, kLine);
  }
  std::memcpy(to + at, from + at, size - at);
}

class Reader {
 public:
  Reader(const View& view, WhenFull when_full, Position position = {})
      : view_(view), overwrites_(when_full == WhenFull::overwrite), position_(position) {}

  const Position& position() const { return position_; }

  // The writer's place, to read up to. If that has been spoiled, moves both sides to a new
  // sub-buffer, and the next run follows_damage.
  Head find_head() {
    const std::optional<Head> head = read_head(view_);
    // A reader that has finished a sealed sub-buffer is one ahead.
    if (head && head->sequence + view_.is_sealed(head->cursor) >= position_.sequence &&
        (overwrites_ || head->sequence < position_.sequence + view_.subbuffers)) {
      return *head;
    }
    const Head mended{position_.sequence, view_.sealed(view_.start_of(position_.sequence))};
    view_.boundary(mended.cursor).sequence.store(mended.sequence);
    view_.boundary(mended.cursor).events_before.store(position_.events);
    view_.ring->commit.store(mended.cursor.word);
    skip_damaged();
    return mended;
  }

  // Moves `head` back to the end of the last sealed sub-buffer; false if that has been read.
  bool stop_at_full_subbuffers(Head& head) const {
    if (view_.is_sealed(head.cursor)) return true;
    if (head.sequence <= position_.sequence) return false;
    head = {head.sequence - 1, view_.sealed(view_.start_of(head.sequence - 1))};
    return true;
  }

  // Copies the next run before `head` to `buffer`, which holds a sub-buffer. The run may be empty.
  std::optional<Run> read(const Head& head, std::uint8_t* buffer) {
    while (position_.sequence <= head.sequence) {
      const Cursor start = view_.start_of(position_.sequence);
      const Boundary& boundary = view_.boundary(start);
      const bool ends = position_.sequence < head.sequence || view_.is_sealed(head.cursor);
      const Cursor end = ends ? Cursor{boundary.end.load(std::memory_order_relaxed)} : head.cursor;
      const std::uint64_t time = boundary.time.load(std::memory_order_relaxed);
      const std::uint64_t events_before = boundary.events_before.load(std::memory_order_relaxed);
      const std::uint64_t lost_before = boundary.lost_before.load(std::memory_order_relaxed);

      const bool sane = end.position() - start.position() == view_.offset(end) &&
                        view_.offset(end) >= position_.offset;
      const std::uint32_t size = sane ? view_.offset(end) - position_.offset : 0;
      if (sane && size == 0 && !ends && !damaged_ && !overtaken_) break;
      copy_from_writer(buffer, view_.data + start.position() + position_.offset, size);
      if (was_overtaken()) continue;
      if (!sane) {
        skip_damaged();
        continue;
      }

      Run run{.size = size};
      if (position_.offset == 0) {
        run.base_time = time;
        run.lost = take_lost(lost_before);
        if (overtaken_ && events_before >= position_.events)
          run.overwritten = events_before - position_.events;
        damaged_ |= !overtaken_ && events_before != position_.events;
        position_.events = events_before;
      }
      run.events = static_cast<std::uint16_t>(events_before + end.events() - position_.events);
      run.follows_damage = damaged_;
      run.start = position_;
      damaged_ = overtaken_ = false;
      position_.events += run.events;
      position_.offset += size;
      if (ends) move_to(position_.sequence + 1);
      return run;
    }
    return std::nullopt;
  }

  // Losses that no sub-buffer has been opened after, and so no run reports.
  std::uint64_t take_last_losses(const Head& head) {
    const std::uint64_t lost = view_.ring->lost.load(std::memory_order_acquire);
    const bool still_there = view_.ring->commit.load(std::memory_order_acquire) == head.cursor.word;
    return still_there ? take_lost(lost) : 0;
  }

  // True if the writer overtook the reader, or damage was found, and no run has said so yet.
  bool is_overtaken() const { return overtaken_; }
  bool take_damage() { return std::exchange(damaged_, false); }

  // Lets writers reuse what has been read.
  void release() const {
    Ring& ring = *view_.ring;
    if (ring.consumed.load(std::memory_order_relaxed) != position_.sequence) {
      ring.consumed.store(position_.sequence);
    }
    ring.wake_writers();
  }

 private:
  void move_to(std::uint64_t sequence) {
    position_.sequence = sequence;
    position_.offset = 0;
  }

  void skip_damaged() {
    damaged_ = true;
    move_to(position_.sequence + 1);
  }

  std::uint64_t take_lost(std::uint64_t total) {
    return total > position_.lost ? total - std::exchange(position_.lost, total) : 0;
  }

  // A copy is good only if the writer had not come round to its slot when the copy ended.
  bool was_overtaken() {
    if (!overwrites_) return false;
    std::atomic_thread_fence(std::memory_order_acquire);
    const std::optional<Head> now = read_head(view_);
    if (!now) {
      skip_damaged();
      return true;
    }
    if (now->sequence < position_.sequence + view_.subbuffers) return false;
    overtaken_ = true;
    move_to(now->sequence - view_.subbuffers + 1);
    return true;
  }

  View view_;
  bool overwrites_;
  Position position_;
  bool overtaken_ = false;
  bool damaged_ = false;
};

}  // namespace weft::ring
