#include "clock/estimator.h"

#include <algorithm>

#include "base/error.h"

namespace weft {
namespace {

constexpr RealTicks kSmoothingSeconds = 4;
constexpr RealTicks kSpoiledSlowdown = 3;
constexpr std::size_t kMaxOpenBands = 256;
// The table's offsets are whole ticks, and are rounded again for trace-cmd and when read.
constexpr RealTicks kRoundingTicks = 4;

RealRange carried(RealRange from, RealRange rate, RealTicks elapsed) {
  const auto [least, most] = std::minmax({rate.low * elapsed, rate.high * elapsed});
  return {from.low + least, from.high + most};
}

TimeBand band_from(const Round& round, RealRange rate, RealTicks elapsed) {
  const RealRange end = carried(round.recorder, rate, elapsed);
  if (elapsed < 0) return {{round.peer + elapsed, round.peer}, end, round.recorder};
  return {{round.peer, round.peer + elapsed}, round.recorder, end};
}

TimeBand band_between(const Round& a, const Round& b, RealTicks margin) {
  return {{a.peer, b.peer},
          {a.recorder.low - margin, a.recorder.high + margin},
          {b.recorder.low - margin, b.recorder.high + margin}};
}

// Whether `round` says nothing that its much quicker neighbours do not say better.
bool is_spoiled(const Round& round, const Round& before, const Round& after) {
  const RealTicks usual = std::max(before.recorder.width(), after.recorder.width());
  const RealRange expected = band_between(before, after, 0).at(round.peer);
  return before.peer < round.peer && round.peer < after.peer &&
         round.recorder.width() > kSpoiledSlowdown * usual &&
         round.recorder.contains(expected.middle());
}

}  // namespace

ClockEstimator::ClockEstimator(ClockRates rates, std::size_t max_samples)
    : nominal_rate_(RealTicks{rates.recorder_hertz} / rates.peer_hertz),
      ns_per_tick_(1e9L / rates.recorder_hertz),
      peer_second_(rates.peer_hertz),
      curve_(max_samples) {}

void ClockEstimator::add_round(std::span<const Probe> probes) {
  if (curve_.open_bands() > kMaxOpenBands) fail("the peer's clock has stopped");
  const auto [peer_elapsed, recorder_elapsed] = elapsed_without_steps_;
  const std::optional<Round> round =
      Round::of(probes, recorder_elapsed > 0 ? recorder_elapsed / peer_elapsed : nominal_rate_);
  if (!round) return;
  probes_ += probes.size();
  quickest_ = std::min(quickest_, round->recorder.width());
  rounds_.push_back(*round);
  forget_spoiled_rounds();
  work_through(false);
  for (; settled_ > kRateReach + 1; --settled_, --judged_) rounds_.pop_front();
}

// A few rounds that all queued behind other traffic would only widen the bound.
void ClockEstimator::forget_spoiled_rounds() {
  const Round latest = rounds_.back();
  const auto end = rounds_.end() - 1;
  for (auto first = rounds_.begin() + judged_; first < end; ++first) {
    const Round& before = first[-1];
    if (std::all_of(first, end, [&](const Round& r) { return is_spoiled(r, before, latest); })) {
      rounds_.erase(first, end);
      return;
    }
  }
}

void ClockEstimator::work_through(bool to_the_end) {
  for (; judged_ + (to_the_end ? 0 : kStepReach) < rounds_.size(); ++judged_) {
    rounds_[judged_].follows_step = is_step(rounds_, judged_, nominal_rate_);
  }
  for (; settled_ + (to_the_end ? 0 : kRateReach) < judged_; ++settled_) settle(settled_);
}

void ClockEstimator::settle(std::size_t index) {
  const Round& round = rounds_[index];
  const TimePair estimate{round.peer,
                          estimate_at(rounds_, index, kSmoothingSeconds * peer_second_)};
  if (index == 0) {
    // Readers carry the first piece's slope on to earlier times, so it has to be the fitted one.
    first_rate_ = rate_beside(rounds_, 0, Side::kLater, nominal_rate_);
    const RealTicks lead = std::min(peer_second_, round.peer);
    curve_.extend(estimate.peer - lead, estimate.recorder - lead * first_rate_.middle());
  }
  curve_.extend(estimate.peer, estimate.recorder);
  curve_.cover(band_from(round, {}, 0));
  if (index > 0) cover_way_to(index);
  if (index > 0 && !round.follows_step) {
    elapsed_without_steps_.peer += estimate.peer - last_estimate_.peer;
    elapsed_without_steps_.recorder += estimate.recorder - last_estimate_.recorder;
  }
  last_estimate_ = estimate;
}

void ClockEstimator::cover_way_to(std::size_t index) {
  const Round& a = rounds_[index - 1];
  const Round& b = rounds_[index];
  // The rate is taken from beside the way, where a step on the way cannot have bent it.
  RealRange before = rate_beside(rounds_, index - 1, Side::kEarlier, nominal_rate_);
  RealRange after = rate_beside(rounds_, index, Side::kLater, nominal_rate_);
  const RealRange surer = before.width() < after.width() ? before : after;
  // A guest that was moved to another host has a new rate as well as a step.
  if (!b.follows_step) before = after = surer;

  // If the peer's clock was set back, it had first run on past the second round's reading.
  const RealTicks peer_elapsed = b.peer - a.peer;
  const RealTicks slowest = std::max(std::min(before.low, after.low), nominal_rate_ / 2);
  const RealTicks reach =
      std::max({peer_elapsed, (b.recorder.high - a.recorder.low) / slowest, 0.L});
  curve_.cover(band_from(a, before, reach));
  curve_.cover(band_from(b, after, -reach));
  if (peer_elapsed > 0) curve_.cover(band_between(a, b, kRateWander * surer.high * peer_elapsed));

  if (b.follows_step && steps_.size() < ClockSync::kMaxSteps) {
    const RealTicks size =
        peer_elapsed * surer.middle() - (b.recorder.middle() - a.recorder.middle());
    steps_.push_back({PeerTicks(saturated(a.peer)), PeerTicks(saturated(b.peer)),
                      saturated(size * ns_per_tick_)});
  }
}

ClockSync ClockEstimator::result() const {
  return rounds_.empty() ? ClockSync{} : ClockEstimator(*this).finish();
}

ClockSync ClockEstimator::finish() {
  work_through(true);
  const RealRange rate = rate_beside(rounds_, rounds_.size() - 1, Side::kEarlier, nominal_rate_);
  curve_.close(peer_second_, rate.middle());
  const RealTicks rate_error =
      std::max(rate.width(), first_rate_.width()) / 2 + kRoundingTicks / peer_second_;

  ClockSync sync;
  sync.table = {.flags = ShiftTable::kInterpolate, .cpus = {curve_.samples()}, .is_shared = true};
  const RealTicks longest_tick_ns = ns_per_tick_ * (1 + kRateTolerance);
  sync.errors = {{curve_.errors(longest_tick_ns, kRoundingTicks + nominal_rate_),
                  static_cast<double>(rate_error * longest_tick_ns)}};
  if (const auto [peer, recorder] = elapsed_without_steps_; recorder > 0) {
    sync.drift_ppm = static_cast<double>((peer * nominal_rate_ / recorder - 1) * 1e6L);
  }
  sync.steps = steps_;
  sync.probes = probes_;
  sync.round_trip_ns = saturated(quickest_ * ns_per_tick_);
  return sync;
}

}  // namespace weft
