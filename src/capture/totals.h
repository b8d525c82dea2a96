#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>

#include "clock/scale.h"
#include "event/event.h"

namespace weft {

// What a recording holds, and what it lacks.
struct Totals {
  std::uint64_t events = 0;
  std::array<std::uint64_t, kLossReasons> lost{};
  std::optional<Ticks> lowest;      // its origin
  std::optional<Ticks> whole_from;  // the end of the last overwritten stretch
  std::uint64_t off_gaps = 0;       // the times that kernel tracing was turned off

  std::uint64_t& lost_to(LossReason reason) { return lost[static_cast<int>(reason)]; }
  std::uint64_t lost_to(LossReason reason) const { return lost[static_cast<int>(reason)]; }
  std::uint64_t all_lost() const {
    return std::accumulate(lost.begin(), lost.end(), std::uint64_t{0});
  }

  Totals& operator+=(const Totals& other) {
    events += other.events;
    off_gaps += other.off_gaps;
    for (int reason = 0; reason < kLossReasons; ++reason) lost[reason] += other.lost[reason];
    if (other.lowest && (!lowest || *other.lowest < *lowest)) lowest = other.lowest;
    whole_from = std::max(whole_from, other.whole_from);
    return *this;
  }
};

}  // namespace weft
