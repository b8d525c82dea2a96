#include "clock/clock_sync.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

using Samples = std::vector<ShiftSample>;

// Enough for a day of a 5 GHz counter against nanoseconds. Beyond it only weft reads the times
// correctly, which is better than a table without limit.
constexpr double kMaxAddedSamples = 1 << 18;
constexpr double kMaxAddedForAllCpus = 1 << 22;

std::uint64_t ticks_between(PeerTicks from, PeerTicks to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

__int128 offset_change(const ShiftSample& a, const ShiftSample& b) {
  return __int128{b.offset} - a.offset;
}

// trace-cmd multiplies a segment's length by its change of offset, in 63 bits. One is kept spare.
double cuts_needed(const ShiftSample& a, const ShiftSample& b) {
  const double product = static_cast<double>(ticks_between(a.time, b.time)) *
                         std::abs(static_cast<double>(offset_change(a, b)));
  return std::floor(std::sqrt(product / 0x1p62));
}

// Rounds up far enough that no time comes out earlier than without the sample. Otherwise the first
// event could fall before the origin, where trace-cmd's times wrap around.
ShiftSample sample_between(const ShiftSample& a, const ShiftSample& b, std::uint64_t elapsed) {
  const long double share = static_cast<long double>(elapsed) / ticks_between(a.time, b.time);
  const long double exact = share * offset_change(a, b);
  // Readers round a falling offset up from half a tick below.
  const auto change =
      static_cast<__int128>(std::ceil(exact < 0 ? std::min(exact + 0.5L, 0.L) : exact));
  return {PeerTicks{static_cast<std::uint64_t>(a.time) + elapsed},
          static_cast<std::int64_t>(a.offset + change)};
}

std::span<const ShiftSample> needed_from(std::span<const ShiftSample> samples, PeerTicks from) {
  while (samples.size() > 2 && samples[1].time <= from) samples = samples.subspan(1);
  return samples;
}

Samples subdivided(std::span<const ShiftSample> samples, PeerTicks from, double most_added) {
  // A segment that needs no cuts stays whole, so that it gives the very same times.
  const auto start_of = [&](const ShiftSample& a, const ShiftSample& b) {
    const bool is_cut = a.time < from && from < b.time && cuts_needed(a, b) > 0;
    return is_cut ? sample_between(a, b, ticks_between(a.time, from)) : a;
  };
  double wanted = 0;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    wanted += cuts_needed(start_of(samples[i - 1], samples[i]), samples[i]);
  }
  const double granted = wanted > most_added ? most_added / wanted : 1;
  Samples result;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    const ShiftSample& a = samples[i - 1];
    const ShiftSample& b = samples[i];
    const ShiftSample start = start_of(a, b);
    const std::uint64_t skipped = ticks_between(a.time, start.time);
    const std::uint64_t length = ticks_between(start.time, b.time);
    const std::uint64_t pieces =
        std::min(length, static_cast<std::uint64_t>(cuts_needed(start, b) * granted) + 1);
    for (std::uint64_t piece = 0; piece < pieces; ++piece) {
      result.push_back(sample_between(a, b, skipped + __int128{length} * piece / pieces));
    }
  }
  if (!samples.empty()) result.push_back(samples.back());
  return result;
}

// Adds samples that change no time, or none by more than rounding.
void lengthen(Samples& samples, std::size_t size, bool interpolate) {
  if (samples.empty()) samples.emplace_back();
  if (samples.size() >= size) return;
  const ShiftSample last = samples.back();
  const ShiftSample previous = samples[samples.size() - std::min<std::size_t>(samples.size(), 2)];
  if (!interpolate || samples.size() == 1) {
    samples.back().offset = previous.offset;
    while (samples.size() < size) {
      samples.push_back(
          {PeerTicks{static_cast<std::uint64_t>(samples.back().time) + 1}, previous.offset});
    }
    return;
  }
  // They crowd at the start of the last segment, whose slope also serves all later times. If it is
  // the first too, its slope serves the earlier ones, and they crowd in its middle.
  const std::uint64_t length = ticks_between(previous.time, last.time);
  const std::uint64_t start = samples.size() == 2 ? std::max<std::uint64_t>(length / 2, 1) : 1;
  samples.pop_back();
  for (std::uint64_t tick = start; samples.size() + 1 < size; ++tick) {
    samples.push_back(sample_between(previous, last, std::min(tick, length - 1)));
  }
  samples.push_back(last);
}

}  // namespace

std::optional<std::uint64_t> ErrorBound::at(PeerTicks time) const {
  if (points.empty()) return std::nullopt;
  const auto later = std::ranges::upper_bound(points, time, {}, &ErrorPoint::time);
  const bool is_early = later == points.begin();
  const ErrorPoint& point = is_early ? *later : later[-1];
  std::uint64_t error = std::min<std::uint64_t>(point.error_ns, INT64_MAX);
  if (is_early || later == points.end()) {
    const auto outside =
        is_early ? ticks_between(time, point.time) : ticks_between(point.time, time);
    const double gained = std::ceil(growth * static_cast<double>(outside));
    if (gained > 0) error += static_cast<std::uint64_t>(std::min(gained, 0x1p63));
  }
  return std::min<std::uint64_t>(error, INT64_MAX);
}

const ErrorBound* ClockSync::error_for(std::uint32_t cpu) const {
  const std::size_t list = table.is_shared ? 0 : cpu;
  return list < errors.size() && !errors[list].points.empty() ? &errors[list] : nullptr;
}

std::uint64_t ClockSync::worst_error_ns() const {
  std::uint64_t worst = 0;
  for (const ErrorBound& bound : errors) {
    for (const ErrorPoint& point : bound.points) worst = std::max(worst, point.error_ns);
  }
  return worst;
}

ShiftTable portable_table(const ShiftTable& table, std::uint32_t cpu_count, PeerTicks from) {
  const bool interpolate = (table.flags & ShiftTable::kInterpolate) != 0;
  ShiftTable result{.peer_id = table.peer_id, .flags = table.flags};
  const auto lists = static_cast<double>(std::max<std::size_t>({cpu_count, table.cpus.size(), 1}));
  const double most_added = std::min(kMaxAddedSamples, kMaxAddedForAllCpus / lists);
  std::size_t longest = 1;
  for (const Samples& samples : table.cpus) {
    const std::span<const ShiftSample> kept = needed_from(samples, from);
    result.cpus.push_back(interpolate ? subdivided(kept, from, most_added)
                                      : Samples(kept.begin(), kept.end()));
    longest = std::max(longest, result.cpus.back().size());
  }
  const Samples others = table.is_shared && !result.cpus.empty() ? result.cpus[0] : Samples{};
  if (result.cpus.size() < cpu_count) result.cpus.resize(cpu_count, others);
  // When trace-cmd rewrites a file, it gives every list the length of the last.
  for (Samples& samples : result.cpus) lengthen(samples, longest, interpolate);
  return result;
}

}  // namespace weft
