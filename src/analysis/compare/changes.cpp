// By how much the spans of two sets of runs differ, and how sure that is.
//
// Spans that are close in time are alike, and so are those of one run. So their number says little,
// and the noise is taken from how much stretches of one run differ, and how much the runs do.

#include <algorithm>
#include <cmath>

#include "analysis/compare/findings.h"
#include "analysis/compare/statistics.h"

namespace weft::compare {
namespace {

constexpr std::size_t kLeastSpans = 10;  // in a run, to know its noise
constexpr std::size_t kLeastForP90 = 100;
constexpr double kLeastNoise = 0.005;  // between two runs

double measure_of(std::span<const Member> members, Measure measure) {
  const double ns = measure == Measure::mean
                        ? mean_of(members)
                        : quantile_of(members, measure == Measure::p50 ? 0.5 : 0.9);
  return std::max(ns, 1.0);
}

// What a run is taken to be off by, where no other runs show that. Caches and wake-ups move the
// short spans of a whole run, and their tail most. Spans that hardly differ are not at their mercy.
double machine_noise_of(std::span<const Member> run, Measure measure) {
  const auto half = [&](double from, double to) {
    return (quantile_of(run, to) - quantile_of(run, from)) / 2;
  };
  return measure == Measure::p50 ? std::min(half(0.25, 0.75), 2'500.0)
                                 : std::min(half(0.5, 0.95), 25'000.0);
}

std::vector<std::span<const Member>> runs_in(const Cohort& members) {
  std::vector<std::span<const Member>> runs;
  for (auto first = members.begin(); first != members.end();) {
    const auto last = std::find_if(first, members.end(), [&](const Member& member) {
      return member.specimen->run != first->specimen->run;
    });
    runs.emplace_back(first, last);
    first = last;
  }
  return runs;
}

// The measure of each of 10 stretches with equally many spans, or of 5 if there are few.
std::vector<double> by_stretch(std::span<const Member> run, Measure measure) {
  const std::size_t count = run.size() >= 50 ? 10 : 5;
  const double all = weight_of(run);
  std::vector<double> values;
  double passed = 0;
  for (std::size_t first = 0, last = 0; first < run.size(); first = last) {
    const double goal = all * static_cast<double>(values.size() + 1) / static_cast<double>(count);
    do {
      passed += run[last++].weight;
    } while (last < run.size() && passed < goal * (1 - 1e-12));
    values.push_back(measure_of(run.subspan(first, last - first), measure));
  }
  return values;
}

std::optional<Change> change_of(const Both<Cohort>& sides, Measure measure) {
  const Both<std::vector<std::span<const Member>>> runs = {runs_in(sides[kBefore]),
                                                           runs_in(sides[kAfter])};
  const std::size_t run_degrees = runs[kBefore].size() + runs[kAfter].size() - 2;
  Both<std::vector<double>> logs;
  double variance = kLeastNoise * kLeastNoise;
  std::size_t degrees = 0;
  for (const Side side : kSides) {
    const auto count = static_cast<double>(runs[side].size());
    for (const std::span<const Member> run : runs[side]) {
      if (measure == Measure::p90 && run.size() < kLeastForP90) return std::nullopt;
      const double value = measure_of(run, measure);
      logs[side].push_back(std::log(value));
      if (run.size() < kLeastSpans) {
        if (run_degrees < 2 || runs[side].size() < 2) return std::nullopt;
        continue;
      }
      std::vector<double> stretches = by_stretch(run, measure);
      if (stretches.size() < 2) return std::nullopt;
      // A few disturbed stretches hardly move a run's median, so they are clamped (Yuen's method).
      const std::size_t clamped = measure == Measure::p50 ? stretches.size() / 5 : 0;
      std::ranges::sort(stretches);
      const double least = stretches[clamped];
      const double most = stretches[stretches.size() - 1 - clamped];
      for (double& one : stretches) one = std::clamp(one, least, most);
      const std::size_t free = stretches.size() - 2 * clamped;
      double own = squares_of(stretches) / static_cast<double>(free * (free - 1));
      if (run_degrees < 2) own += std::pow(machine_noise_of(run, measure), 2);
      variance += own / (value * value) / (count * count);
      degrees += free - 1;
    }
  }
  double margin = t_99(std::max(degrees, run_degrees)) * std::sqrt(variance);
  if (run_degrees != 0) {
    const double pooled =
        (squares_of(logs[kBefore]) + squares_of(logs[kAfter])) / static_cast<double>(run_degrees);
    const double parts = 1 / static_cast<double>(logs[kBefore].size()) +
                         1 / static_cast<double>(logs[kAfter].size());
    // With one degree of freedom, a third run would make every answer "cannot tell".
    margin =
        std::max(margin, t_99(std::max<std::size_t>(run_degrees, 2)) * std::sqrt(pooled * parts));
  }
  const double shift = average_of(logs[kAfter]) - average_of(logs[kBefore]);
  margin = std::min(margin, 20.0);
  return Change{measure, std::expm1(shift), std::expm1(shift - margin), std::expm1(shift + margin)};
}

}  // namespace

std::vector<Change> find_changes(const Both<Cohort>& sides) {
  std::vector<Change> changes;
  for (const Measure measure : {Measure::p50, Measure::p90, Measure::mean}) {
    if (const auto change = change_of(sides, measure)) changes.push_back(*change);
  }
  // Any loss comes before any gain, and each by how much of it is sure. Then the narrowest.
  std::ranges::stable_sort(changes, std::greater(), [](const Change& change) {
    return std::tuple(std::max(change.low, 0.0), std::max(-change.high, 0.0),
                      (1 + change.low) / (1 + change.high));
  });
  return changes;
}

Verdict verdict_of(const std::vector<Change>& changes) {
  constexpr double kWidestSame = 1.5;
  if (changes.empty()) return Verdict::cannot_tell;
  const Change& first = changes[0];
  if (first.low > 0) return Verdict::slower;
  if (first.high < 0) return Verdict::faster;
  const auto is_small = [](double change) {
    return 1 + change < kWidestSame && 1 + change > 1 / kWidestSame;
  };
  // A steady median does not vouch for a tail that has moved, however unsure that is.
  const bool is_same = is_small(first.low) && is_small(first.high) &&
                       std::ranges::all_of(changes, is_small, &Change::estimate);
  return is_same ? Verdict::same : Verdict::cannot_tell;
}

}  // namespace weft::compare
