#include "capture/kernel/clock.h"

#include <gtest/gtest.h>
#include <linux/perf_event.h>

namespace weft {
namespace {

TEST(KernelClock, PerfsScaleCountsOnlyWhereItIsOffered) {
  perf_event_mmap_page page{};
  page.time_mult = 715'827'883;
  page.time_shift = 31;
  EXPECT_EQ(tsc_scale_in(page), std::nullopt);
  page.cap_user_time = 1;
  EXPECT_EQ(tsc_scale_in(page), (Scale{715'827'883, 31}));
  page.time_mult = 3'000'000'000;
  EXPECT_EQ(tsc_scale_in(page), (Scale{1'500'000'000, 30}));
}

TEST(KernelClock, PerfsScaleReplacesAMeasuredOne) {
  const Scale measured{715'827'000, 31};
  const Scale perfs{715'827'883, 31};
  RecordingClock clock;
  clock.scale = measured;
  KernelClock{}.apply_to(clock);
  EXPECT_EQ(clock.scale, measured);
  KernelClock{.tsc_scale = perfs}.apply_to(clock);
  EXPECT_EQ(clock.scale, perfs);
}

}  // namespace
}  // namespace weft
