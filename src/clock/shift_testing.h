#pragma once

#include <rapidcheck.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "clock/shift_table.h"

// What the tests of the clock arithmetic share.
namespace weft {

// From `low` up to, but without, `high`.
template <class Integer>
Integer between(Integer low, Integer high) {
  return *rc::gen::resize(100, rc::gen::inRange<Integer>(low, high));
}

// A shifted time as trace-cmd computes it: every product wraps at 64 bits.
inline std::uint64_t shifted_in_64_bits(const ShiftTable& table, std::uint32_t cpu,
                                        std::uint64_t time) {
  const std::vector<ShiftSample>& samples = table.cpus.at(cpu);
  if (samples.size() == 1) return time + samples[0].offset;
  const auto later = std::upper_bound(
      samples.begin() + 1, samples.end() - 1, PeerTicks{time},
      [](PeerTicks wanted, const ShiftSample& sample) { return wanted < sample.time; });
  const ShiftSample& a = later[-1];
  std::int64_t offset = a.offset;
  if ((table.flags & ShiftTable::kInterpolate) != 0) {
    const auto start = static_cast<std::uint64_t>(a.time);
    const auto length = static_cast<std::int64_t>(static_cast<std::uint64_t>(later->time) - start);
    const std::uint64_t product = (time - start) * (later->offset - a.offset);
    offset += static_cast<std::int64_t>(product + length / 2) / length;
  }
  return (time * a.scaling >> a.fraction_bits) + offset;
}

inline std::uint64_t shifted_exactly(const ShiftTable& table, std::uint32_t cpu,
                                     std::uint64_t time) {
  return static_cast<std::uint64_t>(table.for_cpu(cpu).to_recorder(PeerTicks{time}));
}

inline std::uint64_t apart(std::uint64_t a, std::uint64_t b) {
  return a > b ? a - b : b - a;
}

}  // namespace weft
