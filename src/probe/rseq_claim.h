#pragma once

#include <weft/detail/abi.h>

#include <cstddef>
#include <cstdint>

#include "probe/process.h"
#include "ring/ring.h"

// What the restartable sequences of every processor take.
namespace weft::probe {

// What a sequence checks. `guard` is the kernel's word for the current CPU, or a pool ring's owner.
struct Claim {
  const void* guard;
  std::uint32_t guard_value;
  std::uint64_t epoch;
  std::uint64_t time;  // must not be below Ring::floor
};

// Up to 16 bytes of fields. As a vector, they leave the general registers to the sequence.
using SmallFields [[gnu::vector_size(16)]] = std::uint64_t;

struct NoFields {};

struct Pieces {
  const weft_piece_* begin;
  const weft_piece_* end;
};
static_assert(sizeof(weft_piece_) == 24 && offsetof(weft_piece_, data) == 8 &&
              offsetof(weft_piece_, data_size) == 16 && offsetof(weft_piece_, word_size) == 20);

// From the thread pointer to the area that libc registered; 0 if it has none.
[[gnu::visibility("hidden")]] extern std::ptrdiff_t rseq_offset;

void find_rseq();

inline char* rseq_area() {
  return static_cast<char*>(__builtin_thread_pointer()) + rseq_offset;
}

inline const std::int32_t* rseq_cpu_word() {
  return reinterpret_cast<const std::int32_t*>(rseq_area() + 4);
}

// Negative if this thread has no rseq.
inline std::int32_t rseq_cpu() {
  return rseq_offset != 0 ? __atomic_load_n(rseq_cpu_word(), __ATOMIC_RELAXED) : -1;
}

inline Claim claim_on(const Lane& lane, std::uint32_t thread, std::uint64_t epoch,
                      std::uint64_t time) {
  if (lane.cpu >= 0) return {rseq_cpu_word(), static_cast<std::uint32_t>(lane.cpu), epoch, time};
  return {&lane.view.ring->owner, thread, epoch, time};
}

// An event's header, in the two forms that the fast path writes.
struct ShortHeader {
  std::uint64_t first;  // id and time; the bytes after them are overwritten
  std::uint32_t thread;
};

}  // namespace weft::probe
