#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "ring/futex.h"

// A ring is a circle of sub-buffers in shared memory, with one writer at a time and one reader.
//
// Sub-buffers are numbered by a sequence that never wraps; number n lies in slot n % count. One
// word, the Cursor in Ring::commit, says where the writer is. Every step of a writer first stores
// bytes that nobody reads yet, and then stores that word:
//
//   append  the event, past the cursor             cursor moves over it
//   seal    the cursor, into the Boundary          cursor says "nothing more fits"
//   open    the next sub-buffer's Boundary         cursor moves to its start
//
// So a writer that is preempted, signalled or killed has done all of a step or none, and leaves no
// hole. The reader may read up to the cursor at any time. A full ring stays sealed, so no small
// event slips in after a lost one, and a loss always lies between two sub-buffers.
//
// All zeros is an empty ring. model.pml is this protocol, for the spin model checker.
namespace weft::ring {

enum class WhenFull : std::uint32_t { discard, block, overwrite };

// 16 bits of lap, 32 of position in the ring, and 16 that count the sub-buffer's events.
struct Cursor {
  std::uint64_t word = 0;

  static constexpr Cursor at(std::uint64_t lap, std::uint32_t position, std::uint32_t events) {
    return {lap << 48 | std::uint64_t{position} << 16 | events};
  }
  constexpr std::uint32_t lap() const { return word >> 48; }
  constexpr std::uint32_t position() const { return static_cast<std::uint32_t>(word >> 16); }
  constexpr std::uint32_t events() const { return word & 0xffff; }
  constexpr Cursor after_event(std::size_t size) const { return {word + (size << 16) + 1}; }
};

// What is known about one sub-buffer. There are two for each slot, used on alternate laps, so that
// an open that is cut short spoils nothing that a reader may still need.
struct Boundary {
  std::atomic<std::uint64_t> sequence;
  std::atomic<std::uint64_t> time;           // no event in it is earlier
  std::atomic<std::uint64_t> events_before;  // in all earlier sub-buffers
  std::atomic<std::uint64_t> lost_before;    // Ring::lost when it was opened
  std::atomic<std::uint64_t> end;            // the Cursor that was sealed
};

struct Ring {
  // Stored by writers.
  alignas(64) std::atomic<std::uint64_t> commit;
  // Stored after a commit, so it may lag, but is never later than the last event or open. A watcher
  // that goes to sleep zeroes it, so that the next writer takes the slow path and wakes it.
  std::atomic<std::uint64_t> last_time;
  std::atomic<std::uint64_t> lost;  // events that found the ring full
  // No restartable sequence commits an earlier time. A live reader stores it, and can then rely on
  // having seen all that came before, whoever was preempted between the clock and the commit.
  std::atomic<std::uint64_t> floor;
  std::atomic<std::uint64_t> lost_at;  // the time of the last of them
  std::atomic<std::uint32_t> owner;    // of a pool ring: 0, or a thread's word, with kBusy perhaps

  // Stored by the reader.
  alignas(64) std::atomic<std::uint64_t> consumed;  // sub-buffers before this one may be reused
  // A futex, odd while writers wait for room. It counts up, so that a writer about to sleep notices
  // a wake-up that has passed, even if another has made it odd again.
  std::atomic<std::uint32_t> awaited;

  void wake_writers() {
    if (awaited.load() % 2 == 0) return;
    awaited.fetch_add(1);
    futex_wake(awaited);
  }
};
static_assert(sizeof(Boundary) == 40 && sizeof(Ring) == 128, "shared layout: bump kLayoutVersion");
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

// Set in Ring::owner while a writer without rseq is inside a step.
inline constexpr std::uint32_t kBusy = 1U << 23;

// Writers store whole words, so up to this many bytes past an event's end.
inline constexpr std::uint32_t kSlack = 16;
inline constexpr std::uint32_t kLargestSubbuffer = 256 << 10;  // its events fit Cursor's count

// Where a ring lies, in memory that only its holder can change.
struct View {
  Ring* ring;
  std::uint8_t* data;
  Boundary* boundaries;
  std::uint32_t size;  // subbuffers * (mask + 1)
  std::uint32_t mask;  // a sub-buffer's size, minus one
  std::uint32_t subbuffers;

  std::uint32_t slot(Cursor cursor) const { return cursor.position() >> __builtin_ctz(mask + 1); }
  std::uint32_t offset(Cursor cursor) const { return cursor.position() & mask; }
  bool is_sealed(Cursor cursor) const { return offset(cursor) == mask; }
  bool holds(Cursor cursor) const { return cursor.position() < size; }
  bool fits(Cursor cursor, std::size_t bytes) const {
    return offset(cursor) + bytes + kSlack <= mask;
  }

  Cursor start_of(std::uint64_t sequence) const {
    return Cursor::at(sequence / subbuffers, sequence % subbuffers * (mask + 1), 0);
  }
  Cursor sealed(Cursor cursor) const { return {cursor.word | std::uint64_t{mask} << 16}; }
  Boundary& boundary(Cursor cursor) const {
    return boundaries[cursor.lap() % 2 * subbuffers + slot(cursor)];
  }
};

}  // namespace weft::ring
