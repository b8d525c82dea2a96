#include "clock/shift_table.h"

#include <algorithm>

namespace weft {
namespace {

using Wide = __int128;
using UnsignedWide = unsigned __int128;

// (elapsed * change + span / 2) / span, truncated towards zero, modulo 2^64. The product may need
// all 128 bits, so its sign is kept apart.
std::uint64_t interpolated(Wide elapsed, Wide change, std::uint64_t span) {
  const auto magnitude = [](Wide value) {
    return static_cast<UnsignedWide>(value < 0 ? -value : value);
  };
  const UnsignedWide product = magnitude(elapsed) * magnitude(change);
  const std::uint64_t half = span / 2;
  if ((elapsed < 0) == (change < 0)) return static_cast<std::uint64_t>((product + half) / span);
  return product <= half ? 0 : 0 - static_cast<std::uint64_t>((product - half) / span);
}

}  // namespace

Ticks CpuShift::to_recorder(PeerTicks time) {
  const auto raw = static_cast<std::uint64_t>(time);
  if (samples_.empty()) return Ticks{raw};
  if (samples_.size() > 2 &&
      (time < samples_[earlier_].time || time >= samples_[earlier_ + 1].time)) {
    const auto later = std::upper_bound(
        samples_.begin() + 1, samples_.end() - 1, time,
        [](PeerTicks wanted, const ShiftSample& sample) { return wanted < sample.time; });
    earlier_ = later - samples_.begin() - 1;
  }
  const ShiftSample& a = samples_[earlier_];
  auto shifted = static_cast<std::uint64_t>(UnsignedWide{raw} * a.scaling >> a.fraction_bits);
  shifted += a.offset;
  if (interpolate_ && samples_.size() > 1) {
    const ShiftSample& b = samples_[earlier_ + 1];
    const auto start = static_cast<std::uint64_t>(a.time);
    shifted += interpolated(Wide{raw} - start, Wide{b.offset} - a.offset,
                            static_cast<std::uint64_t>(b.time) - start);
  }
  return Ticks{shifted};
}

void ShiftTable::normalize() {
  for (std::vector<ShiftSample>& samples : cpus) {
    std::stable_sort(samples.begin(), samples.end(),
                     [](const ShiftSample& a, const ShiftSample& b) { return a.time < b.time; });
    const auto same_time = [](const ShiftSample& a, const ShiftSample& b) {
      return a.time == b.time;
    };
    samples.erase(std::unique(samples.begin(), samples.end(), same_time), samples.end());
  }
}

CpuShift ShiftTable::for_cpu(std::uint32_t cpu) const {
  const std::size_t list = is_shared ? 0 : cpu;
  if (list >= cpus.size()) return {};
  return {cpus[list], (flags & kInterpolate) != 0};
}

}  // namespace weft
