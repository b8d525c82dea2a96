#pragma once

#include <cstddef>
#include <cstdint>

#include "ring/segment.h"

namespace weft {

// Enough for each CPU to write 10 M events a second while the recorder is kept off the CPU for
// 150 ms. More would slow every start, since all of it is allocated first.
std::uint64_t default_ring_memory(std::size_t cpus);
std::uint64_t least_ring_memory(std::size_t cpus);

// What only some recordings have room for, beside their `memory`.
struct RingAdditions {
  bool keeps = false;
  std::size_t filter_bytes = 0;
};

// Divides `memory` into a ring for each of `cpus` CPUs and a pool; with no CPUs, the pool has it
// all. With no memory there are no rings. Only sizes and offsets are filled in.
ring::Layout plan_rings(std::uint64_t memory, std::size_t cpus, RingAdditions additions = {});

inline constexpr std::uint64_t kSmallestSegment = 1 << 20;

// A layout of at most `size` bytes in all, from kSmallestSegment on, with smaller tables. If that
// cannot hold a ring for each CPU, it has only the pool.
ring::Layout plan_rings_within(std::uint64_t size, std::size_t cpus, RingAdditions additions = {});

}  // namespace weft
