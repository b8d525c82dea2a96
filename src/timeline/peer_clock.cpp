#include "timeline/peer_clock.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "timeline/placement.h"

namespace weft {
namespace {

using TimeOf = std::function<std::int64_t(Ticks)>;

// Where a stretch of the timeline with one bound begins or ends.
struct Edge {
  std::int64_t ts;
  bool begins;
  std::int64_t error_ns;
};

// The bound on the times of one list's CPU, when they are shifted by a list that may be another.
class ShiftedBound {
 public:
  ShiftedBound(const ClockSync& sync, std::uint32_t list, std::uint32_t shifted_by,
               const TimeOf& time_of)
      : bound_(*sync.error_for(list)),
        samples_{sync.table.cpus[list], sync.table.cpus[shifted_by]},
        own_(sync.table.for_cpu(list)),
        used_(sync.table.for_cpu(shifted_by)),
        time_of_(time_of) {}

  // From the peer's time `first` on. The last stretch starts at `last`, and does not end.
  void add_edges(PeerTicks first, PeerTicks last, std::vector<Edge>& edges) {
    const std::vector<PeerTicks> times = corners(first, last);
    for (std::size_t i = 0; i < times.size(); ++i) {
      const bool ends = i + 1 < times.size();
      const PeerTicks end = ends ? later(times[i + 1], -1) : times[i];
      const auto [from, to] = std::minmax({ts_of(times[i]), ts_of(end)});
      const std::int64_t error_ns = std::max(at(times[i]), at(end));
      edges.push_back({from, true, error_ns});
      if (ends && to != INT64_MAX) edges.push_back({to + 1, false, error_ns});
    }
  }

  // For each nanosecond after the peer's time `last`.
  double growth(PeerTicks last) {
    constexpr std::int64_t kStretch = std::int64_t{1} << 32;
    const PeerTicks far = later(last, kStretch);
    const std::uint64_t parting = distance(misplacement(far), misplacement(last));
    const std::int64_t ns = wrapping_difference(ts_of(far), ts_of(last));
    return (bound_.growth * kStretch + static_cast<double>(parting)) /
           static_cast<double>(std::max<std::int64_t>(ns, 1));
  }

 private:
  static PeerTicks later(PeerTicks time, std::int64_t ticks) {
    return PeerTicks{static_cast<std::uint64_t>(time) + ticks};
  }
  static std::uint64_t distance(std::int64_t a, std::int64_t b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  }

  // Between two of these, the bound and both shifts are linear.
  std::vector<PeerTicks> corners(PeerTicks first, PeerTicks last) const {
    std::vector<PeerTicks> times{first, last};
    for (const ErrorPoint& point : bound_.points) times.push_back(point.time);
    for (const std::span<const ShiftSample> samples : samples_) {
      for (const ShiftSample& sample : samples) {
        if (sample.time > first && sample.time < last) times.push_back(sample.time);
      }
    }
    std::ranges::sort(times);
    times.erase(std::unique(times.begin(), times.end()), times.end());
    return times;
  }

  std::int64_t ts_of(PeerTicks time) { return time_of_(used_.to_recorder(time)); }
  std::int64_t misplacement(PeerTicks time) {
    return wrapping_difference(ts_of(time), time_of_(own_.to_recorder(time)));
  }
  std::int64_t at(PeerTicks time) {
    const std::uint64_t error = bound_.at(time).value_or(0) + distance(misplacement(time), 0);
    return static_cast<std::int64_t>(std::min<std::uint64_t>(error, INT64_MAX));
  }

  const ErrorBound& bound_;
  std::array<std::span<const ShiftSample>, 2> samples_;
  CpuShift own_;
  CpuShift used_;
  const TimeOf& time_of_;
};

// Around a step of the peer's clock, several of its times share a place. The largest bound counts.
std::vector<ErrorSteps::Step> upper_envelope(std::vector<Edge> edges) {
  std::stable_sort(edges.begin(), edges.end(),
                   [](const Edge& a, const Edge& b) { return a.ts < b.ts; });
  std::vector<ErrorSteps::Step> steps;
  std::multiset<std::int64_t> open;
  for (const Edge& edge : edges) {
    if (edge.begins) {
      open.insert(edge.error_ns);
    } else {
      open.erase(open.find(edge.error_ns));
    }
    if (open.empty()) continue;
    if (!steps.empty() && steps.back().from == edge.ts) steps.pop_back();
    // Only the last step matters if it repeats the one before, since the growth starts there.
    if (steps.size() > 1 && steps.back().error_ns == steps.end()[-2].error_ns) steps.pop_back();
    steps.push_back({edge.ts, *open.rbegin()});
  }
  return steps;
}

// For times that are shifted by the first of `lists`, and may have been read on the CPU of any.
ErrorSteps steps_of(const ClockSync& sync, std::vector<std::uint32_t> lists,
                    const TimeOf& time_of) {
  const std::uint32_t shifted_by = lists.front();
  std::erase_if(lists, [&](std::uint32_t list) { return sync.error_for(list) == nullptr; });
  PeerTicks first{UINT64_MAX};
  PeerTicks last{};
  for (const std::uint32_t list : lists) {
    first = std::min(first, sync.error_for(list)->points.front().time);
    last = std::max(last, sync.error_for(list)->points.back().time);
  }
  std::vector<Edge> edges;
  double growth = 0;
  for (const std::uint32_t list : lists) {
    ShiftedBound bound(sync, list, shifted_by, time_of);
    bound.add_edges(first, last, edges);
    growth = std::max(growth, bound.growth(last));
  }
  return {upper_envelope(std::move(edges)), growth};
}

std::vector<ClockPoint> points_of(std::span<const ShiftSample> samples, const ErrorBound* bound,
                                  const TimeOf& time_of, std::optional<Scale> own_scale) {
  std::vector<ClockPoint> points;
  for (const ShiftSample& sample : samples) {
    const auto time_with = [&](const ShiftSample& correction) {
      return time_of(CpuShift({&correction, 1}, false).to_recorder(sample.time));
    };
    ClockPoint& point = points.emplace_back(ClockPoint{.ts = time_with(sample)});
    const ShiftSample& first = samples.front();
    const std::int64_t uncorrected =
        own_scale
            ? wrapping_sum(points.front().ts, own_scale->since(static_cast<Ticks>(first.time),
                                                               static_cast<Ticks>(sample.time)))
            : time_with(first);
    point.moved_ns = wrapping_difference(point.ts, uncorrected);
    if (bound != nullptr) point.error_ns = bound->at(sample.time);
  }
  return points;
}

}  // namespace

PeerClock peer_clock_of(std::shared_ptr<const ClockSync> sync, const TimeOf& time_of,
                        std::optional<Scale> own_scale) {
  PeerClock clock{.protocol = sync->protocol};
  const ShiftTable& table = sync->table;
  std::vector<std::uint32_t> lists(table.cpus.size());
  std::iota(lists.begin(), lists.end(), 0);
  for (const std::uint32_t list : lists) {
    clock.cpus.push_back(points_of(table.cpus[list], sync->error_for(list), time_of, own_scale));
    clock.errors.push_back(steps_of(*sync, {list}, time_of));
  }
  if (!table.is_shared && !lists.empty()) clock.errors.push_back(steps_of(*sync, lists, time_of));
  clock.sync = std::move(sync);
  return clock;
}

void keep_earlier_bounds(PeerClock& clock, const PeerClock& earlier, std::int64_t from) {
  constexpr std::ptrdiff_t kMostKept = 1024;
  for (std::size_t list = 0; list < clock.errors.size(); ++list) {
    ErrorSteps& errors = clock.errors[list];
    const bool is_last = list + 1 == clock.errors.size();
    const ErrorSteps* old = earlier.errors_of(is_last ? kNoCpu : static_cast<std::int32_t>(list));
    if (old == nullptr || errors.steps.empty()) continue;
    const auto is_past = [from](const ErrorSteps::Step& step) { return step.from < from; };
    const auto end = std::ranges::partition_point(old->steps, is_past);
    std::vector<ErrorSteps::Step> steps(end - std::min(kMostKept, end - old->steps.begin()), end);
    // The last of those steps stops growing here, and a time held at `from` has either error.
    const std::int64_t old_error = old->at(from).value_or(0);
    if (!steps.empty()) steps.back().error_ns = std::max(steps.back().error_ns, old_error);
    steps.push_back({from, std::max(old_error, errors.at(from).value_or(0))});
    const std::int64_t next = wrapping_sum(from, 1);
    steps.push_back({next, errors.at(next).value_or(0)});
    std::ranges::copy_if(errors.steps, std::back_inserter(steps),
                         [next](const ErrorSteps::Step& step) { return step.from > next; });
    errors.steps = std::move(steps);
  }
}

}  // namespace weft
