#include "cli/live_threads.h"

namespace weft::cli {

void LiveThreads::learn() {
  for (std::size_t part = 0; part < feeds_.size(); ++part) {
    for (const ThreadRecord& record : feeds_[part]->take_threads()) {
      if (forgotten_ && known_ >= limit_ + 4 * kThreadHistory) {
        skipping_ = missed_some_ = true;
        break;
      }
      reader_.directory().add(timeline_.parts[part], record);
      ++known_;
    }
  }
}

void LiveThreads::learn_between_rounds(bool up_to_date) {
  learn();
  // A consumer that is never up to date must not leave the newer threads nameless for ever.
  if (!forgotten_ || known_ <= limit_ || !(up_to_date || skipping_)) return;
  reader_.forget_threads();
  forgotten_();
  known_ = add_recent();
  limit_ = 2 * known_ + kThreadHistory;
  skipping_ = false;
}

std::size_t LiveThreads::add_recent() {
  std::size_t count = 0;
  for (std::size_t part = 0; part < feeds_.size(); ++part) {
    for (const ThreadRecord& record : feeds_[part]->recent_threads()) {
      reader_.directory().add(timeline_.parts[part], record);
      ++count;
    }
  }
  return count;
}

}  // namespace weft::cli
