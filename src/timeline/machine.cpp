#include "timeline/machine.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

double distance(std::int64_t from, std::int64_t to) {
  return static_cast<double>(static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from));
}

std::int64_t rounded_up(double ns) {
  return static_cast<std::int64_t>(std::ceil(std::min(ns, 9e18)));
}

}  // namespace

const std::vector<ClockPoint>& PeerClock::points_of(std::int32_t cpu) const {
  static const std::vector<ClockPoint> none;
  if (cpus.empty()) return none;
  return cpus[static_cast<std::size_t>(cpu) < cpus.size() ? cpu : 0];
}

std::int32_t Machine::thread_of_vcpu(std::int32_t cpu) const {
  return static_cast<std::size_t>(cpu) < vcpu_threads.size() ? vcpu_threads[cpu] : kNoThread;
}

std::int32_t Machine::vcpu_of_thread(std::int32_t tid) const {
  const auto found = std::find(vcpu_threads.begin(), vcpu_threads.end(), tid);
  if (tid == kNoThread || found == vcpu_threads.end()) return kNoCpu;
  return static_cast<std::int32_t>(found - vcpu_threads.begin());
}

std::optional<std::int64_t> Machine::error_ns(std::int64_t ts, std::int32_t cpu) const {
  if (!clock) return std::nullopt;
  const std::vector<ClockPoint>& points = clock->points_of(cpu);
  if (points.empty() || !points.front().error_ns) return std::nullopt;
  const auto error_at = [](const ClockPoint& point) {
    return static_cast<double>(point.error_ns.value_or(0));
  };
  const auto later = std::partition_point(points.begin(), points.end(),
                                          [ts](const ClockPoint& point) { return point.ts <= ts; });
  const double wander = clock->wander_ppm / 1e6;
  if (later == points.begin())
    return rounded_up(error_at(*later) + wander * distance(ts, later->ts));
  const ClockPoint& earlier = later[-1];
  const double elapsed = distance(earlier.ts, ts);
  if (later == points.end()) return rounded_up(error_at(earlier) + wander * elapsed);
  return rounded_up(error_at(earlier) + (error_at(*later) - error_at(earlier)) * elapsed /
                                            distance(earlier.ts, later->ts));
}

std::string Machine::label() const {
  return is_synchronised() ? name : name + " (not synchronised)";
}

}  // namespace weft
