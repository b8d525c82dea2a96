#pragma once

#include <functional>
#include <vector>

#include "capture/live_feed.h"
#include "timeline/live_reader.h"

namespace weft::cli {

// Tells a live reader who the feeds' threads are, in bounded memory if it may forget ended ones.
class LiveThreads {
 public:
  // `feeds` are those of the timeline's parts. The arguments must outlive it.
  LiveThreads(const Timeline& timeline, const std::vector<LiveFeed*>& feeds, LiveReader& reader)
      : timeline_(timeline), feeds_(feeds), reader_(reader) {}

  void allow_forgetting(std::function<void()> forgotten) { forgotten_ = std::move(forgotten); }

  void learn();
  // `up_to_date` says that no old event is still to be read.
  void learn_between_rounds(bool up_to_date);

  // Whether so many came while the consumer was stalled that some may lack their names.
  bool missed_some() const { return missed_some_; }

 private:
  std::size_t add_recent();

  const Timeline& timeline_;
  const std::vector<LiveFeed*>& feeds_;
  LiveReader& reader_;
  std::function<void()> forgotten_;
  std::size_t known_ = 0;               // records in the directory
  std::size_t limit_ = kThreadHistory;  // forgetting pays above this, and learning ends far above
  bool skipping_ = false;
  bool missed_some_ = false;
};

}  // namespace weft::cli
