// Whether the slowest spans come in bursts, or with a period.

#include <algorithm>
#include <cmath>

#include "analysis/compare/findings.h"
#include "analysis/compare/statistics.h"

namespace weft::compare {
namespace {

constexpr double kRhythmChance = 0.002;

// The shortest time after which most of `times` are followed by another. They are sorted.
std::int64_t period_of(const std::vector<double>& times, double shortest) {
  constexpr std::size_t kLeastTimes = 5;
  constexpr std::size_t kTries = 16;
  constexpr double kSlack = 0.05;
  if (times.size() < kLeastTimes) return 0;
  std::vector<double> gaps;
  for (std::size_t i = 1; i < times.size(); ++i) gaps.push_back(times[i] - times[i - 1]);
  std::ranges::sort(gaps);
  const std::size_t tries = std::min(kTries, gaps.size());
  const double rate = static_cast<double>(gaps.size()) / (times.back() - times.front());
  double best_chance = kRhythmChance / static_cast<double>(tries);
  double best = 0;
  for (std::size_t i = 0; i < tries; ++i) {
    const double period = gaps[(2 * i + 1) * gaps.size() / (2 * tries)];
    if (period <= shortest || (best != 0 && period > 1.5 * best)) continue;
    std::vector<Weighted> hits;
    std::size_t starts = 0;
    for (const double time : times) {
      if (time + period * (1 - kSlack) > times.back()) break;
      ++starts;
      const auto next = std::ranges::lower_bound(times, time + period * (1 - kSlack));
      if (*next <= time + period * (1 + kSlack)) hits.push_back({*next - time, 1});
    }
    if (hits.size() * 2 <= starts) continue;
    // The gap that suggested the period is no evidence for it.
    const double chance =
        chance_of_successes(hits.size() - 1, starts - 1, -std::expm1(-2 * kSlack * period * rate));
    if (chance >= best_chance) continue;
    best_chance = chance;
    best = quantile(std::move(hits), 0.5);
  }
  return whole_ns(best);
}

}  // namespace

// Closeness is counted in spans, and not in time, since all spans may come in bursts.
Rhythm find_rhythm(const Cohort& slowest, std::uint64_t count, std::int64_t lasted_ns) {
  const double rate = static_cast<double>(slowest.size()) / static_cast<double>(count);
  const double near = std::max(std::floor(0.1 / rate), 1.0);
  std::vector<double> begins;
  std::vector<double> burst_begins;
  const Specimen* previous = nullptr;
  for (const Member& member : slowest) {
    const Specimen& one = *member.specimen;
    begins.push_back(static_cast<double>(one.begin));
    if (previous == nullptr || static_cast<double>(one.ordinal - previous->ordinal) > near)
      burst_begins.push_back(begins.back());
    previous = &one;
  }
  const std::size_t close = slowest.size() - burst_begins.size();
  const bool is_bursty =
      close * 2 >= slowest.size() &&
      chance_of_successes(close, slowest.size() - 1, 1 - std::pow(1 - rate, near)) < kRhythmChance;
  if (is_bursty) begins = burst_begins;
  std::ranges::sort(begins);
  // Regular requests would lend their own period to any few of them.
  const double shortest = 8 * static_cast<double>(lasted_ns) / static_cast<double>(count);
  return {is_bursty ? burst_begins.size() : 0, period_of(begins, shortest)};
}

}  // namespace weft::compare
