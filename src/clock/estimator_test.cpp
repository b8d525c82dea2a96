#include "clock/estimator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "clock/shift_testing.h"

namespace weft {
namespace {

constexpr RealTicks kMicro = 1e-6L;
constexpr RealTicks kNever = 1e9L;

// Two clocks and the link between them. Times are true seconds.
struct World {
  ClockRates rates;
  RealTicks recorder_start = 5000;
  RealTicks peer_start = 5000;
  RealTicks drift = 0;
  RealTicks wander = 0;  // the rate swings by this much, about once a minute
  RealTicks event_time = kNever;
  RealTicks step = 0;
  RealTicks later_drift = 0;  // added from the event on
  RealTicks outward = 20 * kMicro;
  RealTicks homeward = 20 * kMicro;
  RealTicks jitter = 10 * kMicro;  // the mean
  RealRange silence{kNever, kNever};
  RealRange congestion{kNever, kNever};
  int probes = 8;
  std::mt19937_64 random{1};

  std::uint64_t recorder(RealTicks t) const { return (recorder_start + t) * rates.recorder_hertz; }
  std::uint64_t peer(RealTicks t) const {
    const RealTicks since = t < event_time ? 0 : step + (t - event_time) * later_drift;
    const RealTicks swing = wander * 10 * std::sin(static_cast<double>(t) / 10);
    return (peer_start + t * (1 + drift) + swing + since) * rates.peer_hertz;
  }

  void run(ClockEstimator& estimator, RealTicks seconds, RealTicks interval = 0.25L) {
    std::exponential_distribution<double> noise;
    RealTicks t = 0;
    for (RealTicks pause = 0.016L;; pause = std::min(2 * pause, interval)) {
      const bool is_last = t >= seconds;
      std::vector<Probe> round;
      for (int i = 0; i < probes && !silence.contains(t); ++i) {
        const RealTicks arrival = t + outward + jitter * noise(random);
        const RealTicks queue = congestion.contains(t) ? 5000 * kMicro : 0;
        const RealTicks back = arrival + homeward + queue + jitter * noise(random);
        round.push_back({Ticks{recorder(t)}, PeerTicks{peer(arrival)}, Ticks{recorder(back)}});
        t = back;
      }
      estimator.add_round(round);
      if (is_last) return;
      t = std::max(t, std::min(t + pause, seconds));
    }
  }

  ClockSync sync(RealTicks seconds, RealTicks interval = 0.25L) {
    ClockEstimator estimator(rates);
    run(estimator, seconds, interval);
    return estimator.result();
  }

  double miss_ns(const ClockSync& sync, RealTicks t) const {
    return 1e9 * apart(shifted_exactly(sync.table, 0, peer(t)), recorder(t)) / rates.recorder_hertz;
  }
  double bound_ns(const ClockSync& sync, RealTicks t) const {
    return sync.error_for(0)->at(PeerTicks{peer(t)}).value_or(0);
  }

  // The first time at which the truth is outside the bound, in words.
  std::string violation(const ClockSync& sync, RealTicks from, RealTicks to) const {
    std::vector<RealTicks> times;
    for (int i = 0; i <= 400; ++i) times.push_back(from + (to - from) * i / 400);
    if (event_time < to) times.insert(times.end(), {event_time - 1e-8L, event_time});
    for (const RealTicks t : times) {
      if (miss_ns(sync, t) <= bound_ns(sync, t)) continue;
      return fmt::format("at {} s: {} ns off, bound {}", t, miss_ns(sync, t), bound_ns(sync, t));
    }
    return {};
  }
};

RealTicks any_magnitude(int least_power, int most_power) {
  return std::pow(10.L, between(100 * least_power, 100 * most_power) / 100.L);
}

RealTicks any_sign() {
  return between(0, 2) * 2 - 1;
}

World any_world() {
  const auto hertz = [] { return *rc::gen::element(1e9, 2.1e9, 3.7e9); };
  World world{.rates = {hertz(), hertz()}};
  world.peer_start = between(100, 3'000'000);
  world.drift = between(-100, 101) * kMicro;
  world.wander = between(0, 5) * kMicro;
  world.outward = any_magnitude(-6, -2);
  world.homeward = any_magnitude(-6, -2);
  world.jitter = any_magnitude(-7, -2);
  world.probes = between(1, 9);
  world.random.seed(between(0, 1 << 30));
  return world;
}

TEST(ClockEstimator, TheBoundHoldsWhateverTheDelaysAndEvenOutsideTheRounds) {
  EXPECT_TRUE(rc::check([] {
    World world = any_world();
    const RealTicks seconds = any_magnitude(-2, 1) * 2;
    const ClockSync sync = world.sync(seconds);
    RC_ASSERT(world.violation(sync, 0, seconds) == "");
    RC_ASSERT(world.violation(sync, -10, seconds + 10) == "");
    RC_ASSERT(sync.steps.empty());
  }));
}

TEST(ClockEstimator, TheBoundHoldsAcrossAStepOfAnySizeOrAChangeOfRate) {
  EXPECT_TRUE(rc::check([] {
    World world = any_world();
    const RealTicks seconds = between(1, 20);
    world.event_time = 0.2L + (seconds - 0.2L) * between(0, 1000) / 1000;
    if (between(0, 3) > 0) {
      world.step = any_sign() * any_magnitude(-7, 1);
    } else {
      world.later_drift = any_sign() * any_magnitude(-6, -4) * 3;
    }
    if (between(0, 3) == 0) world.silence = {world.event_time - 0.1L, seconds - 0.01L};
    RC_ASSERT(world.violation(world.sync(seconds), 0, seconds) == "");
  }));
}

TEST(ClockEstimator, ShiftedTimesNeverGoBackAndTraceCmdGetsTheSame) {
  EXPECT_TRUE(rc::check([] {
    World world = any_world();
    world.event_time = 3;
    world.step = any_sign() * any_magnitude(-7, 1);
    const ClockSync sync = world.sync(20, between(1, 20));
    const ShiftTable portable = portable_table(sync.table, 2);
    std::uint64_t latest = 0;
    for (std::uint64_t time = world.peer(-1); time < world.peer(20); time += 100'000'007) {
      const std::uint64_t shifted = shifted_exactly(sync.table, 1, time);
      RC_ASSERT(shifted + 2 >= latest);
      RC_ASSERT(apart(shifted, shifted_in_64_bits(portable, 1, time)) <= 2U);
      latest = shifted;
    }
  }));
}

TEST(ClockEstimator, FindsAnOffsetOfZeroFarBetterThanOneProbeCould) {
  World world;
  const ClockSync sync = world.sync(10);
  for (int i = 0; i < 100; ++i) {
    EXPECT_LT(world.miss_ns(sync, i / 10.L), 500);
    EXPECT_LT(world.bound_ns(sync, i / 10.L), 60'000);
  }
  EXPECT_NEAR(sync.drift_ppm, 0, 0.1);
  EXPECT_NEAR(sync.round_trip_ns, 41'000, 1000);
}

TEST(ClockEstimator, FitsTheDriftBetweenClocksOfDifferentRates) {
  World world{.rates = {2.9e9, 1e9}, .peer_start = 77, .drift = 100 * kMicro};
  const ClockSync sync = world.sync(10);
  EXPECT_NEAR(sync.drift_ppm, 100, 0.1);
  EXPECT_LT(world.miss_ns(sync, 5.1L), 500);
  EXPECT_LT(world.miss_ns(sync, 11), 5000);
}

TEST(ClockEstimator, AnAsymmetricDelayCostsHalfOfItself) {
  World world{.outward = 900 * kMicro, .homeward = 100 * kMicro};
  const ClockSync sync = world.sync(10);
  EXPECT_NEAR(world.miss_ns(sync, 5), 400'000, 1000);
  EXPECT_NEAR(world.bound_ns(sync, 5), 550'000, 50'000);
}

TEST(ClockEstimator, ReportsAStepAndKeepsItOutOfTheDriftAndTheOtherTimes) {
  for (const RealTicks step : {0.001L, -0.001L, 30.L}) {
    World world{.drift = -100 * kMicro, .event_time = 5.1L, .step = step};
    const ClockSync sync = world.sync(10);
    ASSERT_EQ(sync.steps.size(), 1U);
    EXPECT_NEAR(sync.steps[0].size_ns, step * 1e9, 20'000 + std::abs(step) * 2e5);
    EXPECT_LE(sync.steps[0].from, PeerTicks{world.peer(5.0999L)});
    EXPECT_GE(sync.steps[0].to, PeerTicks{world.peer(5.1L)});
    EXPECT_NEAR(sync.drift_ppm, -100, 0.5);
    for (const RealTicks t : {4.5L, 5.7L}) {
      EXPECT_LT(world.miss_ns(sync, t), 1000);
      EXPECT_LT(world.bound_ns(sync, t), 60'000);
    }
  }
}

TEST(ClockEstimator, TheLastRoundKeepsItsOwnErrorAfterAStep) {
  World world{.event_time = 4.99L, .step = 0.1L, .homeward = 2000 * kMicro};
  EXPECT_EQ(world.violation(world.sync(5), 5, 6), "");
}

TEST(ClockEstimator, RoundsBehindBulkDataSpoilNeitherEstimateNorBound) {
  World world{.congestion = {5, 6}};
  const ClockSync sync = world.sync(12);
  EXPECT_LT(world.miss_ns(sync, 5.5L), 1000);
  EXPECT_LT(world.bound_ns(sync, 5.5L), 100'000);
}

TEST(ClockEstimator, TheBoundWidensInAPartitionAndNarrowsAfterIt) {
  World world{.drift = 100 * kMicro, .silence = {10, 70}};
  const ClockSync sync = world.sync(80);
  EXPECT_EQ(world.violation(sync, 0, 80), "");
  EXPECT_GT(world.bound_ns(sync, 40), 600'000);
  EXPECT_LT(world.bound_ns(sync, 75), 60'000);
  EXPECT_TRUE(sync.steps.empty());
}

TEST(ClockEstimator, ADayFitsInBoundedMemoryAndInTraceCmdsArithmetic) {
  constexpr RealTicks kDay = 86'400;
  World world{.rates = {3e9, 2.1e9}, .drift = 100 * kMicro, .wander = 0.2L * kMicro, .probes = 2};
  world.event_time = 50'000;
  world.step = 0.25L;
  const ClockSync sync = world.sync(kDay, 3);
  EXPECT_LE(sync.table.cpus[0].size(), ClockEstimator::kMaxSamples);
  EXPECT_EQ(world.violation(sync, 0, kDay), "");
  EXPECT_EQ(sync.steps.size(), 1U);
  EXPECT_NEAR(sync.drift_ppm, 100, 0.01);
  const ShiftTable portable = portable_table(sync.table, 1);
  for (int t = 7; t < kDay; t += 997) {
    EXPECT_LT(world.bound_ns(sync, t), 250'000) << t;
    const std::uint64_t time = world.peer(t);
    EXPECT_LE(apart(shifted_in_64_bits(portable, 0, time), shifted_exactly(sync.table, 0, time)),
              2U);
  }
}

TEST(ClockEstimator, RubbishGivesAWellFormedTable) {
  EXPECT_TRUE(rc::check([] {
    ClockEstimator estimator({3e9, 1e9}, 16);
    for (std::uint64_t sent = 1000; sent < 100'000; sent += 1000) {
      const auto peer = between<std::uint64_t>(0, UINT64_MAX) >> between(0, 64);
      const Probe probe{Ticks{sent}, PeerTicks{peer}, Ticks{sent + between(-5, 500)}};
      estimator.add_round({&probe, 1});
    }
    const ShiftTable table = estimator.result().table;
    ShiftTable normalized = table;
    normalized.normalize();
    RC_ASSERT(table == normalized);
  }));
}

TEST(ClockEstimator, RefusesAClockThatHasStopped) {
  World world{.drift = -1};
  ClockEstimator estimator(world.rates);
  EXPECT_THROW(world.run(estimator, 1000), Error);
}

}  // namespace
}  // namespace weft
