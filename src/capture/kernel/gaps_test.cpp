#include "capture/kernel/gaps.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace weft {
namespace {

TEST(KernelGaps, AnyNumberStayCoveredInOrderAndComeBackFromText) {
  std::mt19937_64 random(1);
  std::vector<dat::OffGap> given;
  std::vector<dat::OffGap> kept;
  for (std::uint64_t now = 1000; given.size() < 2000; now += 1 + random() % 1000) {
    given.push_back({now - random() % 300, now});
    add_gap(kept, given.back());
  }
  const std::vector<dat::OffGap> read = dat::off_gaps_in("overrun: 0\n" + dat::off_gap_lines(kept));
  EXPECT_EQ(read.size(), 256);
  for (std::size_t i = 1; i < read.size(); ++i) EXPECT_LT(read[i - 1].until, read[i].from);
  for (const dat::OffGap& gap : given) {
    EXPECT_TRUE(std::ranges::any_of(read, [&](const dat::OffGap& cover) {
      return cover.from <= gap.from && gap.until <= cover.until;
    }));
  }
}

}  // namespace
}  // namespace weft
