#pragma once

#include <deque>
#include <optional>
#include <span>

#include "clock/probe.h"
#include "clock/shift_curve.h"

// What a run of rounds of probes says about two clocks. A rate is in recorder ticks per peer tick.
namespace weft {

// How far the rate between two rounds may stray from its mean over the rounds near them.
inline constexpr RealTicks kRateWander = 10e-6L;
// How far it may be from the nominal one, where the rounds do not show that it is further.
inline constexpr RealTicks kRateTolerance = 500e-6L;

struct TimePair {
  RealTicks peer = 0;
  RealTicks recorder = 0;
};

// A burst of probes, reduced to those that matter.
struct Round {
  // From the quickest probe. These speak of one instant, so they hold even if a clock jumped
  // during the round. The error bound rests on them alone.
  RealTicks peer = 0;
  RealRange recorder;
  // The truth is above the quickest request of all, and below the quickest reply.
  TimePair floor;
  TimePair ceiling;
  bool follows_step = false;

  // Nothing if no probe makes sense.
  static std::optional<Round> of(std::span<const Probe> probes, RealTicks rate);
};

using Rounds = std::deque<Round>;

enum class Side { kEarlier, kLater };

// How many rounds to either side each of the following looks at.
inline constexpr std::size_t kStepReach = 8;
inline constexpr std::size_t kRateReach = 32;

// Whether the way from the round before `index` to it disagrees with the rate that most of the
// ways near it allow.
bool is_step(const Rounds& rounds, std::size_t index, RealTicks nominal_rate);

// The rates that the rounds on one side of `index` allow, as far as the next step.
RealRange rate_beside(const Rounds& rounds, std::size_t index, Side side, RealTicks nominal_rate);

// The recorder's time at a round: midway between the highest floor and the lowest ceiling of the
// rounds within `reach` peer ticks, along the line that fits them.
RealTicks estimate_at(const Rounds& rounds, std::size_t index, RealTicks reach);

}  // namespace weft
