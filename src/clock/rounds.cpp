#include "clock/rounds.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace weft {
namespace {

template <class Time>
RealTicks real(Time time) {
  return static_cast<std::uint64_t>(time);
}

bool makes_sense(const Probe& probe) {
  constexpr RealTicks kLatest = 0x1p63L - 0x1p40L;
  return probe.sent <= probe.received && real(probe.received) < kLatest && real(probe.peer) > 0 &&
         real(probe.peer) < kLatest;
}

RealRange around(RealTicks rate, RealTicks tolerance) {
  return {rate * (1 - tolerance), rate * (1 + tolerance)};
}

std::optional<RealRange> overlap(RealRange a, RealRange b) {
  const RealRange both{std::max(a.low, b.low), std::min(a.high, b.high)};
  return both.low <= both.high ? std::optional(both) : std::nullopt;
}

std::optional<RealRange> rate_between(const Round& a, const Round& b) {
  const RealTicks elapsed = b.peer - a.peer;
  if (elapsed <= 0 || b.recorder.high <= a.recorder.low) return std::nullopt;
  return RealRange{(b.recorder.low - a.recorder.high) / elapsed * (1 - kRateWander),
                   (b.recorder.high - a.recorder.low) / elapsed * (1 + kRateWander)};
}

// The indices of up to `count` rounds on each side, as far as a step or `reach` peer ticks.
std::pair<std::size_t, std::size_t> stretch_around(const Rounds& rounds, std::size_t index,
                                                   std::size_t count, RealTicks reach) {
  std::size_t first = index;
  while (first > 0 && index - first < count && !rounds[first].follows_step &&
         rounds[index].peer - rounds[first - 1].peer <= reach) {
    --first;
  }
  std::size_t last = index;
  while (last + 1 < rounds.size() && last - index < count && !rounds[last + 1].follows_step &&
         rounds[last + 1].peer - rounds[index].peer <= reach) {
    ++last;
  }
  return {first, last};
}

// The slope of the tightest line past all the floors, or with a `sign` of -1 the ceilings. Delays
// only ever add, so the quickest probes say more than any mean.
RealTicks slope_along(const Rounds& rounds, std::size_t first, std::size_t last,
                      TimePair Round::*edge, int sign) {
  const RealTicks middle = ((rounds[first].*edge).peer + (rounds[last].*edge).peer) / 2;
  std::size_t split = first + 1;
  while (split < last && (rounds[split].*edge).peer < middle) ++split;
  RealTicks tightest = -0x1p65L;
  RealTicks best = 0;
  for (std::size_t i = first; i < split; ++i) {
    const TimePair a = rounds[i].*edge;
    for (std::size_t j = split; j <= last; ++j) {
      const TimePair b = rounds[j].*edge;
      if (b.peer <= a.peer) continue;
      const RealTicks slope = (b.recorder - a.recorder) / (b.peer - a.peer);
      const RealTicks height = sign * (a.recorder + (middle - a.peer) * slope);
      if (height > tightest) std::tie(tightest, best) = std::pair(height, slope);
    }
  }
  return best;
}

}  // namespace

std::optional<Round> Round::of(std::span<const Probe> probes, RealTicks rate) {
  std::optional<Round> round;
  for (const Probe& probe : probes) {
    if (!makes_sense(probe)) continue;
    // A reading is up to a tick behind its clock.
    const TimePair floor{real(probe.peer), real(probe.sent) - rate};
    const TimePair ceiling{real(probe.peer), real(probe.received) + 1};
    const RealRange recorder{floor.recorder, ceiling.recorder};
    if (!round) round = Round{floor.peer, recorder, floor, ceiling};
    if (recorder.width() < round->recorder.width()) {
      round->peer = floor.peer;
      round->recorder = recorder;
    }
    const auto above = [&](TimePair a, TimePair b) {
      return a.recorder - b.recorder > (a.peer - b.peer) * rate;
    };
    if (above(floor, round->floor)) round->floor = floor;
    if (above(round->ceiling, ceiling)) round->ceiling = ceiling;
  }
  return round;
}

bool is_step(const Rounds& rounds, std::size_t index, RealTicks nominal_rate) {
  const std::optional<RealRange> own = rate_between(rounds[index - 1], rounds[index]);
  if (!own) return true;
  const RealRange nominal = around(nominal_rate, kRateTolerance);
  std::vector<RealRange> voters{nominal};
  const std::size_t end = std::min(rounds.size(), index + kStepReach + 1);
  for (std::size_t i = index - std::min(index - 1, kStepReach); i < end; ++i) {
    if (const auto rate = rate_between(rounds[i - 1], rounds[i])) voters.push_back(*rate);
  }
  // The most votes always go to some voter's lowest rate. The nominal rate breaks a tie.
  double best = 0, best_of_own = 0;
  for (const RealRange& candidate : voters) {
    double votes = nominal.contains(candidate.low) ? 0.5 : 0;
    for (const RealRange& voter : voters) votes += voter.contains(candidate.low) ? 1 : 0;
    best = std::max(best, votes);
    if (own->contains(candidate.low)) best_of_own = std::max(best_of_own, votes);
  }
  return best_of_own < best;
}

RealRange rate_beside(const Rounds& rounds, std::size_t index, Side side, RealTicks nominal_rate) {
  const auto [first, last] = stretch_around(rounds, index, kRateReach, 0x1p64L);
  const bool looks_back = side == Side::kEarlier;
  const RealRange nominal = around(nominal_rate, kRateTolerance);
  std::optional<RealRange> allowed;
  for (std::size_t distance = 1; distance <= (looks_back ? index - first : last - index);
       ++distance) {
    auto rate = looks_back ? rate_between(rounds[index - distance], rounds[index])
                           : rate_between(rounds[index], rounds[index + distance]);
    if (rate && allowed) rate = overlap(*rate, *allowed);
    if (!rate) break;
    allowed = rate;
  }
  if (!allowed) return nominal;
  return overlap(*allowed, nominal).value_or(*allowed);
}

RealTicks estimate_at(const Rounds& rounds, std::size_t index, RealTicks reach) {
  const Round& own = rounds[index];
  // Where no line fits, the rate has changed, and fewer rounds are tried.
  for (std::size_t count = kRateReach / 2; count > 0; count /= 2) {
    const auto [first, last] = stretch_around(rounds, index, count, reach);
    if (first == last) break;
    const RealTicks rate = (slope_along(rounds, first, last, &Round::floor, 1) +
                            slope_along(rounds, first, last, &Round::ceiling, -1)) /
                           2;
    const auto carried = [&](TimePair pair) {
      return pair.recorder + (own.peer - pair.peer) * rate;
    };
    RealRange allowed = own.recorder;
    for (std::size_t i = first; i <= last; ++i) {
      allowed.low = std::max(allowed.low, carried(rounds[i].floor));
      allowed.high = std::min(allowed.high, carried(rounds[i].ceiling));
    }
    if (allowed.width() >= 0) return allowed.middle();
  }
  return own.recorder.middle();
}

}  // namespace weft
