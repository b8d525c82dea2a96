#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "clock/scale.h"

namespace weft {

// A raw reading of a guest's or another host's clock.
enum class PeerTicks : std::uint64_t {};

// At `time`, the recorder's clock read (time * scaling >> fraction_bits) + offset.
struct ShiftSample {
  PeerTicks time{};
  std::int64_t offset = 0;
  std::uint64_t scaling = 1;
  std::uint32_t fraction_bits = 0;

  bool operator==(const ShiftSample&) const = default;
};

// Puts one CPU's times on the recorder's clock. The arithmetic is trace-cmd's, down to its
// rounding, but in 128 bits.
class CpuShift {
 public:
  CpuShift() = default;
  // `samples` rise strictly in time, and outlive this object.
  CpuShift(std::span<const ShiftSample> samples, bool interpolate)
      : samples_(samples), interpolate_(interpolate) {}

  bool is_identity() const { return samples_.empty(); }

  // Times outside the samples belong to the nearest pair, so without interpolation the last of
  // several samples only closes the table. Quickest when times come in order.
  Ticks to_recorder(PeerTicks time);

 private:
  std::span<const ShiftSample> samples_;
  bool interpolate_ = false;
  std::size_t earlier_ = 0;  // of the pair used last
};

// The content of a trace.dat's TIME_SHIFT.
struct ShiftTable {
  static constexpr std::uint32_t kInterpolate = 1;

  std::uint64_t peer_id = 0;  // the TRACEID of the trace whose clock it leads to
  std::uint32_t flags = 0;    // the sync protocol's
  std::vector<std::vector<ShiftSample>> cpus;
  bool is_shared = false;  // one list serves every CPU

  // Sorts each list by time, and keeps the first of equal times.
  void normalize();
  // A CPU without samples is not shifted.
  CpuShift for_cpu(std::uint32_t cpu) const;

  bool operator==(const ShiftTable&) const = default;
};

}  // namespace weft
