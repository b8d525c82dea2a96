#pragma once

#include <algorithm>
#include <deque>
#include <span>

#include "capture/live_feed.h"
#include "dat/cpu_stats.h"

namespace weft {

// The losses of one CPU for the times when tracing was off. They have a source of their own, so
// that they do not wait behind events that were read ahead.
class LiveKernelGaps : public LiveSource {
 public:
  // The clock must outlive it.
  LiveKernelGaps(const LiveSource& cpu, const LiveClock& clock) : clock_(clock) {
    stream = cpu.stream;
    rank = cpu.rank;
  }

  // Takes all the gaps so far, and keeps what is new in them.
  void update(std::span<const dat::OffGap> gaps) {
    for (const dat::OffGap& gap : gaps) {
      if (gap.until <= known_to_) continue;
      const dat::OffGap rest{std::max(gap.from, known_to_), gap.until};
      if (waiting_.size() == kMostWaiting) {
        waiting_.back().until = rest.until;
      } else {
        waiting_.push_back(rest);
      }
      known_to_ = gap.until;
    }
  }

  bool read(Batch& batch, std::size_t /*limit*/) override {
    if (waiting_.empty()) return false;
    give_loss(batch, clock_.at(waiting_.front().from), clock_.at(waiting_.front().until),
              LossReason::tracing_off, std::nullopt);
    waiting_.pop_front();
    return true;
  }

 private:
  static constexpr std::size_t kMostWaiting = 256;

  const LiveClock& clock_;
  std::deque<dat::OffGap> waiting_;
  std::uint64_t known_to_ = 0;
};

}  // namespace weft
