#pragma once

#include <cmath>

#include "analysis/histogram.h"

namespace weft {

// Sums are kept as reals, since those of a damaged trace pass any integer.
inline std::int64_t whole_ns(double ns) {
  return std::llround(std::clamp(ns, -9e18, 9e18));
}

// What every answer says of a set of spans. The times mean nothing if there are none.
struct Durations {
  std::uint64_t count = 0;
  std::int64_t p50 = 0;
  std::int64_t p90 = 0;
  std::int64_t p99 = 0;
  std::int64_t max = 0;
  std::int64_t total = 0;

  double mean() const {
    return count != 0 ? static_cast<double>(total) / static_cast<double>(count) : 0;
  }
};

// Of the `count` values that follow the `skipped` least, and that add up to `total`.
inline Durations durations_of(const Histogram& all, std::uint64_t skipped, std::uint64_t count,
                              double total) {
  const auto at = [&](unsigned percent) {
    return static_cast<std::int64_t>(all.at_rank(skipped + Histogram::rank_of(percent, count)));
  };
  if (count == 0) return {};
  return {count, at(50), at(90), at(99), at(100), whole_ns(std::max(total, 0.0))};
}

inline Durations durations_of(const Histogram& all) {
  return durations_of(all, 0, all.count(), all.total());
}

}  // namespace weft
