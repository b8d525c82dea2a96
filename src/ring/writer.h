#pragma once

#include <weft/detail/abi.h>

#include <cstring>

#include "ring/counter.h"
#include "ring/event_header.h"
#include "ring/ring.h"

// The writer's side of the protocol in ring.h.
namespace weft::ring {

// Bytes to store: a head, then fields.
struct Content {
  std::uint64_t time;
  const void* head;
  std::size_t head_size;
  const weft_piece_* pieces = nullptr;
  std::size_t piece_count = 0;
};

struct Record {
  std::uint32_t id;
  std::uint32_t thread;
  const weft_piece_* pieces;
  std::size_t piece_count;
  std::size_t payload_size;
};

struct Step {
  enum Outcome : std::uint8_t {
    written,
    sealed,
    opened,
    interrupted,  // nothing changed; try again
    full,
    broken,  // the cursor is outside the ring
  };
  Outcome outcome;
  std::uint64_t time = 0;      // if written or full
  std::uint64_t sequence = 0;  // if opened or full: the next sub-buffer
};

// The commit of a writer that has the ring to itself.
inline bool commit_alone(const View& view, Cursor, void* to, const Content& content, Cursor next) {
  auto* at = static_cast<std::uint8_t*>(to);
  std::memcpy(at, content.head, content.head_size);
  at += content.head_size;
  for (std::size_t i = 0; i < content.piece_count; ++i) {
    const weft_piece_& piece = content.pieces[i];
    std::memcpy(at, &piece.word, sizeof piece.word);
    at += piece.word_size;
    if (piece.data_size != 0) std::memcpy(at, piece.data, piece.data_size);
    at += piece.data_size;
  }
  view.ring->commit.store(next.word, std::memory_order_release);
  return true;
}

inline bool can_hold(const View& view, std::size_t payload_size) {
  return view.fits(Cursor{}, kFullHeaderSize + payload_size);
}

// Takes one step toward appending a record that the ring can_hold.
//
// commit(view, seen, to, content, next) stores `content` at `to` and then the cursor `next`, as one
// step that no other writer of the ring overlaps; or returns false, if the cursor is no longer
// `seen`. The clock is read after the cursor, so time never runs backwards within a ring.
template <class Clock, class Commit>
Step try_append(const View& view, WhenFull when_full, const Record& record, Clock&& clock,
                Commit&& commit) {
  Ring& ring = *view.ring;
  const Cursor cursor{ring.commit.load(std::memory_order_acquire)};
  if (!view.holds(cursor)) return {Step::broken};
  const std::uint64_t previous = ring.last_time.load(std::memory_order_relaxed);
  std::uint64_t time = clock();
  // A pool ring follows its thread from CPU to CPU, and their counters may differ by a hair.
  if (time_is_near(previous, time)) time = previous;

  Boundary& boundary = view.boundary(cursor);
  Step step{Step::written, time};
  if (view.is_sealed(cursor)) {
    const std::uint64_t next = boundary.sequence.load(std::memory_order_relaxed) + 1;
    if (when_full != WhenFull::overwrite &&
        next - ring.consumed.load(std::memory_order_acquire) >= view.subbuffers) {
      // The numbers may be stale, if others have written since the cursor was read.
      const bool current = ring.commit.load(std::memory_order_acquire) == cursor.word;
      return {current ? Step::full : Step::interrupted, time, next};
    }
    const std::uint64_t opening[] = {
        next, time, boundary.events_before.load(std::memory_order_relaxed) + cursor.events(),
        ring.lost.load(std::memory_order_relaxed)};
    const Cursor start = view.start_of(next);
    if (!commit(view, cursor, &view.boundary(start), Content{time, opening, sizeof opening},
                start)) {
      return {Step::interrupted};
    }
    // A reader that sees the new lap's bytes must also see that it was overtaken.
    std::atomic_thread_fence(std::memory_order_release);
    step = {Step::opened, time, next};
  } else {
    std::uint8_t header[kFullHeaderSize];
    const std::size_t header_size = encode_header(header, record.id, time, previous, record.thread);
    const std::size_t size = header_size + record.payload_size;
    if (!view.fits(cursor, size)) {
      const Content end{time, &cursor.word, sizeof cursor.word};
      return {commit(view, cursor, &boundary.end, end, view.sealed(cursor)) ? Step::sealed
                                                                            : Step::interrupted};
    }
    const Content event{time, header, header_size, record.pieces, record.piece_count};
    if (!commit(view, cursor, view.data + cursor.position(), event, cursor.after_event(size))) {
      return {Step::interrupted};
    }
  }
  ring.last_time.store(time, std::memory_order_relaxed);
  return step;
}

}  // namespace weft::ring
