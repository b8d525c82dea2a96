#include "clock/guest_tsc.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "clock/shift_curve.h"

namespace weft {
namespace {

using Epoch = GuestTscLog::Epoch;
using Wide = __int128;

// Of a table that interpolates: its offsets are whole ticks, and are rounded twice more.
constexpr RealTicks kScalingErrorTicks = 4;

// A TSC that was zeroed lately would have been negative before.
std::uint64_t guest_time(const GuestTsc& tsc, Ticks host) {
  return std::max<std::int64_t>(static_cast<std::int64_t>(tsc.to_guest(host)), 0);
}

std::int64_t offset_at(const GuestTsc& tsc, std::uint64_t guest) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(tsc.to_host(PeerTicks{guest})) -
                                   guest);
}

// From `start` until the next, guest times are converted with `tsc`.
struct Stretch {
  std::uint64_t start;
  GuestTsc tsc;
  RealTicks error;
};

// Where epochs overlap in guest time, one that was seen there wins, and then the latest.
std::vector<Stretch> stretches_of(const std::vector<Epoch>& epochs) {
  std::vector<std::uint64_t> edges;
  for (const Epoch& epoch : epochs) {
    for (const Ticks host : {epoch.from, epoch.first_seen, epoch.last_seen, epoch.to}) {
      edges.push_back(guest_time(epoch.tsc, host));
    }
  }
  std::ranges::sort(edges);
  // A stretch needs room for a sample at each end.
  const auto close = [](std::uint64_t a, std::uint64_t b) { return b - a < 2; };
  edges.erase(std::unique(edges.begin(), edges.end(), close), edges.end());

  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    const std::uint64_t start = edges[i];
    const std::uint64_t end = edges[std::min(i + 1, edges.size() - 1)];
    const std::uint64_t middle = start + (end - start) / 2;
    const auto holds = [&](const Epoch& epoch, Ticks from, Ticks to) {
      return guest_time(epoch.tsc, from) <= middle && middle <= guest_time(epoch.tsc, to);
    };
    Stretch stretch{start, stretches.empty() ? epochs[0].tsc : stretches.back().tsc, 0};
    for (const Epoch& epoch : epochs) {
      if (holds(epoch, epoch.from, epoch.to)) stretch.tsc = epoch.tsc;
    }
    for (const Epoch& epoch : epochs) {
      if (holds(epoch, epoch.first_seen, epoch.last_seen)) stretch.tsc = epoch.tsc;
    }
    for (const Epoch& epoch : epochs) {
      if (!holds(epoch, epoch.from, epoch.to)) continue;
      for (const std::uint64_t guest : {start, end}) {
        const RealTicks apart =
            RealTicks{0} + offset_at(epoch.tsc, guest) - offset_at(stretch.tsc, guest);
        stretch.error = std::max(stretch.error, std::abs(apart));
      }
    }
    stretches.push_back(stretch);
  }
  return stretches;
}

// The last sample lies `tail` after the last stretch's start. Without interpolation no reader
// uses it, and so it lets the one before it take effect.
std::vector<ShiftSample> samples_of(const std::vector<Stretch>& stretches, bool interpolate,
                                    std::uint64_t tail) {
  std::vector<ShiftSample> samples;
  const auto add = [&](const GuestTsc& tsc, std::uint64_t guest) {
    samples.push_back({PeerTicks{guest}, offset_at(tsc, guest)});
  };
  const Stretch* previous = nullptr;
  for (const Stretch& stretch : stretches) {
    if (previous != nullptr && previous->tsc == stretch.tsc) continue;
    if (previous != nullptr && interpolate) add(previous->tsc, stretch.start - 1);
    add(stretch.tsc, stretch.start);
    previous = &stretch;
  }
  add(stretches.back().tsc, stretches.back().start + tail);
  return samples;
}

}  // namespace

PeerTicks GuestTsc::to_guest(Ticks host) const {
  const auto scaled = static_cast<unsigned __int128>(host) * ratio >> fraction_bits;
  return PeerTicks{static_cast<std::uint64_t>(scaled) + offset};
}

Ticks GuestTsc::to_host(PeerTicks guest) const {
  const auto scaled = static_cast<std::int64_t>(static_cast<std::uint64_t>(guest) - offset);
  const Wide product = Wide{scaled} * (Wide{1} << fraction_bits);
  return Ticks{static_cast<std::uint64_t>(product / ratio + (product % ratio > 0 ? 1 : 0))};
}

bool GuestTscLog::add(Ticks before, const std::vector<GuestTsc>& vcpus, Ticks after) {
  if (vcpus_.size() < vcpus.size()) vcpus_.resize(vcpus.size());
  bool has_changed = false;
  for (std::size_t vcpu = 0; vcpu < vcpus.size(); ++vcpu) {
    std::vector<Epoch>& epochs = vcpus_[vcpu];
    if (epochs.empty()) epochs.push_back({vcpus[vcpu], before, before, before});
    epochs.back().to = after;
    if (epochs.back().tsc == vcpus[vcpu]) {
      epochs.back().last_seen = before;
      continue;
    }
    if (epochs.size() > kMaxChanges) fail("the TSC of vCPU {} keeps changing", vcpu);
    epochs.push_back({vcpus[vcpu], after, after, epochs.back().last_seen, after});
    has_changed = true;
  }
  return has_changed;
}

ClockSync GuestTscLog::result() const {
  const bool interpolate = std::ranges::any_of(vcpus_, [](const std::vector<Epoch>& epochs) {
    return std::ranges::any_of(epochs, [](const Epoch& epoch) { return epoch.tsc.is_scaled(); });
  });
  const RealTicks ns_per_tick = 1e9L / host_hertz_;
  const RealTicks longest_tick_ns = ns_per_tick * 1.001L;
  const auto tail = static_cast<std::uint64_t>(host_hertz_);

  ClockSync sync;
  sync.table.flags = interpolate ? ShiftTable::kInterpolate : 0;
  for (const std::vector<Epoch>& epochs : vcpus_) {
    const std::vector<Stretch> stretches = stretches_of(epochs);
    sync.table.cpus.push_back(samples_of(stretches, interpolate, tail));
    ErrorBound& bound = sync.errors.emplace_back();
    bound.growth = interpolate ? static_cast<double>(kScalingErrorTicks / tail * ns_per_tick) : 0;
    for (const Stretch& stretch : stretches) {
      // A guest's tick may last several of the host's.
      const RealTicks tick = std::ldexp(1.L, stretch.tsc.fraction_bits) / stretch.tsc.ratio;
      const RealTicks error = stretch.error + (interpolate ? kScalingErrorTicks + tick : 0);
      const std::uint64_t ns = saturated(std::ceil(error * longest_tick_ns));
      if (bound.points.empty() || bound.points.back().error_ns != ns ||
          &stretch == &stretches.back()) {
        bound.points.push_back({PeerTicks{stretch.start}, ns});
      }
    }
    for (std::size_t i = 1; i < epochs.size() && sync.steps.size() < ClockSync::kMaxSteps; ++i) {
      const Epoch& old = epochs[i - 1];
      const std::uint64_t to = guest_time(epochs[i].tsc, epochs[i].first_seen);
      const RealTicks size = RealTicks{0} + offset_at(old.tsc, to) - offset_at(epochs[i].tsc, to);
      const ClockStep step{PeerTicks{guest_time(old.tsc, old.last_seen)}, PeerTicks{to},
                           saturated(size * ns_per_tick)};
      if (std::ranges::find(sync.steps, step) == sync.steps.end()) sync.steps.push_back(step);
    }
  }
  return sync;
}

}  // namespace weft
