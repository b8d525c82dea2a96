#pragma once

#include <cstdint>
#include <optional>

#include "timeline/timeline.h"

namespace weft {

// Chooses every part's and recording's TimeOptions, and warns of clocks that are loosely related.
void place_on_one_clock(Timeline& timeline, const TimelineOptions& options, Problems& problems);

// The time of a trace's earliest event or loss, from the start of each stream.
std::optional<std::int64_t> peek_first_time(const Trace& trace, const TimeOptions& time);

inline std::optional<std::int64_t> earlier(std::optional<std::int64_t> a,
                                           std::optional<std::int64_t> b) {
  return !a || (b && *b < *a) ? b : a;
}

// A damaged trace can hold any time, so arithmetic on times wraps instead of overflowing.
inline std::int64_t wrapping_sum(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

inline std::int64_t wrapping_difference(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

}  // namespace weft
