#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

// What each thread needs to be in a tracepoint: a mark that keeps the provider from being unloaded
// under it, and a place for its event's fields.
namespace weft::lttng {

struct Reader {
  // The largest event, and one more from a signal handler.
  static constexpr std::size_t kRoom = (128 << 10) - 64;

  // The low half counts the tracepoints that the thread is in, and the high half is the round in
  // which it entered the first. Code built with _LGPL_SOURCE changes this word itself.
  std::uint64_t state;
  Reader* next;
  std::atomic<bool> is_taken;
  std::size_t used;
  alignas(64) std::uint8_t room[kRoom];

  // Null if there is no room. Each is given back before any that was taken earlier.
  std::uint8_t* take(std::size_t size) {
    if (size > kRoom - used) return nullptr;
    std::uint8_t* place = room + used;
    used += size;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return place;
  }
  void give_back(const std::uint8_t* place) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    used = place - room;
  }
};

// A thread's first call may map memory.
Reader& this_reader();

// Returns when the other threads have left the tracepoints that they are in, or after half a
// minute if one is stuck. Callers take turns.
void wait_for_readers();

// In a forked child.
void forget_other_readers();

}  // namespace weft::lttng
