#include "capture/session/recording_clock.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "capture/session/wall_watch.h"

namespace weft {
namespace {

// The counter runs on through a suspend of 1% of the recording, and CLOCK_MONOTONIC does not.
TEST(RecordingClock, ASuspendDoesNotChangeTheRate) {
  constexpr std::int64_t kAwakeNs = 1'000'000'000;
  constexpr std::int64_t kAsleepNs = kAwakeNs / 100;
  RecordingClock clock = start_clock(std::string(kCounterClock));
  const Scale rate = clock.scale;
  clock.anchor =
      Ticks{static_cast<std::uint64_t>(clock.anchor) - rate.ticks_in(kAwakeNs + kAsleepNs)};
  clock.anchor_mono_ns -= kAwakeNs;
  RecordingClock unaware = clock;
  clock.slept_ns -= kAsleepNs;

  refine_clock(unaware);
  EXPECT_GT(unaware.scale.frequency(), rate.frequency() + rate.frequency() / 200);
  refine_clock(clock);
  EXPECT_EQ(clock.scale, rate);

  ::usleep(20'000);
  refine_clock(clock);
  EXPECT_GE(clock.measured_over_ns, 20'000'000);
  EXPECT_NEAR(static_cast<double>(clock.scale.frequency()) / rate.frequency(), 1, 0.005);
}

TEST(WallWatch, FindsAStepOnceAlsoIfItCameBeforeTheWatch) {
  constexpr std::int64_t kHourNs = 3'600'000'000'000;
  RecordingClock clock = start_clock("mono");
  EXPECT_FALSE(WallWatch(clock).check(clock));
  clock.anchor_wall_ns -= kHourNs;
  WallWatch watch(clock);
  EXPECT_TRUE(watch.check(clock));
  EXPECT_FALSE(watch.check(clock));
  const WallSteps steps = clock.wall_steps([&](Ticks time) { return clock.wall_ns(time); }, 0);
  ASSERT_EQ(steps.size(), 1);
  EXPECT_NEAR(ahead_at(steps, steps[0].ts), kHourNs, 100'000);
  EXPECT_EQ(ahead_at(steps, steps[0].ts - 1), 0);
}

}  // namespace
}  // namespace weft
