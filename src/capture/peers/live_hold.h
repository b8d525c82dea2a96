#pragma once

#include <algorithm>
#include <cstdint>

#include "capture/live_feed.h"

namespace weft {

// Keeps a peer from holding the merge for more than kLongestSilence. For one that was made to wait,
// the time that the session itself stood still does not count, so that its backlog comes in order.
class LiveHold {
 public:
  void had_to_wait(std::int64_t now) { waited_at_ = now; }

  // Once a round: the watermark of a peer that has sent all before `reached`.
  std::int64_t watermark(std::int64_t now, std::int64_t reached) {
    least_ += std::min(now - asked_at_, kLongestRound);
    asked_at_ = now;
    const bool is_catching_up = now - waited_at_ < kLongestSilence && reached >= least_;
    if (!is_catching_up) least_ = now - kLongestSilence;
    return std::max(reached, least_);
  }

 private:
  // The rest of a longer one is the consumer's doing.
  static constexpr std::int64_t kLongestRound = 100 * kMillisecond;

  std::int64_t least_ = -kLongestSilence;
  std::int64_t asked_at_ = 0;
  std::int64_t waited_at_ = -kLongestSilence;
};

}  // namespace weft
