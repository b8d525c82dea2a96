#include "analysis/histogram.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace weft {
namespace {

TEST(Histogram, SmallValuesHaveExactNearestRanks) {
  Histogram histogram;
  for (std::uint64_t value = 200; value > 0; --value) histogram.add(value);
  EXPECT_EQ(histogram.percentile(0), 1U);
  EXPECT_EQ(histogram.percentile(50), 100U);
  EXPECT_EQ(histogram.percentile(99), 198U);
  EXPECT_EQ(histogram.percentile(100), 200U);
}

TEST(Histogram, AnyPercentileIsWithinItsBound) {
  EXPECT_TRUE(rc::check([](std::vector<std::uint64_t> values) {
    RC_PRE(!values.empty());
    Histogram part;
    for (std::uint64_t& value : values) part.add(value >>= value % 64);
    // Copies keep the percentiles, and take the histogram past the values that it keeps whole.
    Histogram histogram;
    const int copies = *rc::gen::inRange(1, 100);
    for (int i = 0; i < copies; ++i) histogram.add(part);
    const int width = std::bit_width(values[0]);
    const auto alike = std::count_if(values.begin(), values.end(), [&](std::uint64_t value) {
      return static_cast<int>(std::bit_width(value)) == width;
    });
    RC_ASSERT(histogram.by_width()[width] == static_cast<std::uint64_t>(alike * copies));
    std::sort(values.begin(), values.end());
    for (unsigned percent = 1; percent <= 100; ++percent) {
      const std::uint64_t exact = values[(values.size() * percent + 99) / 100 - 1];
      const std::uint64_t found = histogram.percentile(percent);
      RC_ASSERT(std::max(exact, found) - std::min(exact, found) <= exact / 256);
    }
  }));
}

}  // namespace
}  // namespace weft
