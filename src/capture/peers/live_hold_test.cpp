#include "capture/peers/live_hold.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

constexpr std::int64_t kRound = 10 * kMillisecond;
constexpr std::int64_t kStall = 30 * kLongestSilence;

TEST(LiveHold, AFloodThatFallsBehindHoldsTheMergeForOneSecond) {
  LiveHold hold;
  for (std::int64_t now = 0; now < kStall; now += kRound) {
    hold.had_to_wait(now);
    ASSERT_EQ(hold.watermark(now, now / 2), std::max(now / 2, now - kLongestSilence));
  }
}

TEST(LiveHold, ABacklogFromTheConsumersStallIsWaitedFor) {
  LiveHold hold;
  for (std::int64_t now = kStall, reached = 0; reached < now; now += kRound) {
    hold.had_to_wait(now);
    ASSERT_EQ(hold.watermark(now, reached), reached);
    reached += 2 * kRound;
  }
}

TEST(LiveHold, AStallExcusesNeitherACrawlNorSilence) {
  LiveHold crawling;
  std::int64_t watermark = 0;
  for (std::int64_t spent = 0; spent <= kLongestSilence; spent += kRound) {
    crawling.had_to_wait(kStall + spent);
    watermark = crawling.watermark(kStall + spent, spent / 1000);
  }
  EXPECT_EQ(watermark, kStall);
  EXPECT_EQ(LiveHold().watermark(kStall, 0), kStall - kLongestSilence);
}

}  // namespace
}  // namespace weft
