#include "output/times.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(CalendarClock, CrossesSecondsInBothDirections) {
  CalendarClock clock(CalendarClock::Style::rfc3339);
  EXPECT_EQ(clock.text(1'700'000'000 * kSecond), "2023-11-14T22:13:20.000000000Z");
  EXPECT_EQ(clock.text(1'700'000'000 * kSecond - 1), "2023-11-14T22:13:19.999999999Z");
  EXPECT_EQ(clock.text(-1), "1969-12-31T23:59:59.999999999Z");
  EXPECT_EQ(clock.text(INT64_MIN), "1677-09-21T00:12:43.145224192Z");
  EXPECT_EQ(clock.text(0), "1970-01-01T00:00:00.000000000Z");
  EXPECT_EQ(clock.text(INT64_MAX), "2262-04-11T23:47:16.854775807Z");
}

}  // namespace
}  // namespace weft
