#pragma once

#include <span>
#include <vector>

#include "clock/clock_sync.h"
#include "clock/probe.h"
#include "clock/rounds.h"
#include "clock/shift_curve.h"

namespace weft {

// Relates one clock of a peer to the recorder's, from rounds of probes, in bounded memory.
//
// At a round, the truth lies between a probe's departure and its return, whatever the delays were.
// Between two rounds it lies in one of three bands: onward from the first at the rate that the
// rounds beside them show, back from the second at that rate, or straight from one to the other.
// So the bound holds across a step or a change of rate, even one too small to be noticed, as long
// as the rate otherwise keeps within kRateWander, and there is only one such event among the
// kRateReach rounds on either side. Outside the rounds it assumes that there is none.
class ClockEstimator {
 public:
  static constexpr std::size_t kMaxSamples = 4096;

  explicit ClockEstimator(ClockRates rates, std::size_t max_samples = kMaxSamples);

  // `probes` were made in one burst, after all earlier ones. Throws an Error if the peer's clock
  // has stopped; the result then stands as it is.
  void add_round(std::span<const Probe> probes);
  // With one shared list, or none if there was no probe. The protocol is left for the caller.
  ClockSync result() const;

 private:
  void forget_spoiled_rounds();
  void work_through(bool to_the_end);
  void settle(std::size_t index);
  void cover_way_to(std::size_t index);
  ClockSync finish();

  RealTicks nominal_rate_;
  RealTicks ns_per_tick_;
  RealTicks peer_second_;

  // A round is judged, for whether it follows a step, and later settled, into the curve, once
  // enough later ones have come. Both counts are of rounds at the front.
  Rounds rounds_;
  std::size_t judged_ = 1;
  std::size_t settled_ = 0;

  ShiftCurve curve_;
  RealRange first_rate_;
  TimePair last_estimate_;
  TimePair elapsed_without_steps_;
  std::vector<ClockStep> steps_;
  std::uint64_t probes_ = 0;
  RealTicks quickest_ = 0x1p64L;
};

}  // namespace weft
