#include "capture/peers/live_shift.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

std::shared_ptr<const ClockSync> estimate(std::int64_t offset, std::uint64_t error_ns) {
  return std::make_shared<const ClockSync>(
      ClockSync{.protocol = "ptp",
                .table = {.cpus = {{{PeerTicks{0}, offset}}}, .is_shared = true},
                .errors = {{{{PeerTicks{0}, error_ns}}}}});
}

std::uint64_t convert(LiveShift& shift, std::uint64_t time) {
  return static_cast<std::uint64_t>(shift.convert(3, PeerTicks{time}));
}

TEST(LiveShift, ABetterEstimateChangesNeitherEarlierTimesNorTheirOrder) {
  LiveShift shift({});
  EXPECT_EQ(shift.update(estimate(1000, 50)), std::nullopt);
  EXPECT_EQ(convert(shift, 500), 1500U);
  EXPECT_EQ(shift.update(estimate(960, 5)), Ticks{1501});
  EXPECT_EQ(convert(shift, 400), 1400U);
  EXPECT_EQ(convert(shift, 510), 1501U);
  EXPECT_EQ(convert(shift, 600), 1560U);
}

TEST(LiveShift, AfterAStepTimesGoBackAtOnce) {
  LiveShift shift({});
  shift.update(estimate(1000, 50));
  EXPECT_EQ(convert(shift, 500), 1500U);
  shift.update(estimate(200, 5));
  EXPECT_EQ(convert(shift, 510), 710U);
}

}  // namespace
}  // namespace weft
