#include "timeline/peer_clock.h"

#include <algorithm>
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

// Between two of the times that are gathered here, the bound is constant and the shift is linear.
std::vector<Edge> edges_of(const ErrorBound& bound, std::span<const ShiftSample> samples,
                           CpuShift shift, const TimeOf& time_of) {
  std::vector<PeerTicks> times;
  times.reserve(bound.points.size() + samples.size());
  for (const ErrorPoint& point : bound.points) times.push_back(point.time);
  for (const ShiftSample& sample : samples) {
    if (sample.time > bound.points.front().time && sample.time < bound.points.back().time)
      times.push_back(sample.time);
  }
  std::sort(times.begin(), times.end());
  times.erase(std::unique(times.begin(), times.end()), times.end());
  std::vector<Edge> edges;
  for (std::size_t i = 0; i < times.size(); ++i) {
    const PeerTicks last =
        i + 1 < times.size() ? PeerTicks{static_cast<std::uint64_t>(times[i + 1]) - 1} : times[i];
    const auto [from, to] =
        std::minmax({time_of(shift.to_recorder(times[i])), time_of(shift.to_recorder(last))});
    const auto error_ns = static_cast<std::int64_t>(bound.at(times[i]).value_or(0));
    edges.push_back({from, true, error_ns});
    if (i + 1 < times.size() && to != INT64_MAX) edges.push_back({to + 1, false, error_ns});
  }
  return edges;
}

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
    steps.push_back({edge.ts, *open.rbegin()});
  }
  return steps;
}

ErrorSteps steps_of(const ErrorBound& bound, std::span<const ShiftSample> samples, CpuShift shift,
                    const TimeOf& time_of) {
  if (bound.points.empty()) return {};
  // The rate of the peer's ticks, far beyond the last point.
  constexpr std::uint64_t kStretch = std::uint64_t{1} << 32;
  const PeerTicks last = bound.points.back().time;
  const std::int64_t ns = wrapping_difference(
      time_of(shift.to_recorder(PeerTicks{static_cast<std::uint64_t>(last) + kStretch})),
      time_of(shift.to_recorder(last)));
  return {upper_envelope(edges_of(bound, samples, shift, time_of)),
          bound.growth * kStretch / static_cast<double>(std::max<std::int64_t>(ns, 1))};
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
  for (std::uint32_t list = 0; list < table.cpus.size(); ++list) {
    const ErrorBound* bound = sync->error_for(list);
    clock.cpus.push_back(points_of(table.cpus[list], bound, time_of, own_scale));
    clock.errors.push_back(bound == nullptr
                               ? ErrorSteps{}
                               : steps_of(*bound, table.cpus[list], table.for_cpu(list), time_of));
  }
  clock.sync = std::move(sync);
  return clock;
}

void keep_earlier_bounds(PeerClock& clock, const PeerClock& earlier, std::int64_t from) {
  constexpr std::ptrdiff_t kMostKept = 1024;
  for (std::size_t list = 0; list < clock.errors.size(); ++list) {
    ErrorSteps& errors = clock.errors[list];
    const ErrorSteps* old = earlier.errors_of(static_cast<std::int32_t>(list));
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
