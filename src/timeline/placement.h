#pragma once

#include <cstdint>
#include <optional>

#include "event/time_range.h"
#include "timeline/timeline.h"

namespace weft {

// Chooses every part's and recording's TimeOptions, and warns of clocks that are loosely related.
void place_on_one_clock(Timeline& timeline, const TimelineOptions& options, Problems& problems);

// The part whose clock `part` is put on by its file's shift table, if that part is there.
const Part* shift_target(const Timeline& timeline, const Part& part);
// For TimeOptions, to leave a file's shift table out.
const ShiftTable& no_shift();

// A damaged trace can hold any time, so arithmetic on times wraps instead of overflowing.
inline std::int64_t wrapping_sum(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

inline std::int64_t wrapping_difference(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

}  // namespace weft
