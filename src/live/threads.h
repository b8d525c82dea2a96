#pragma once

#include <functional>
#include <map>
#include <vector>

#include "capture/live_feed.h"
#include "timeline/live_reader.h"

namespace weft {

// Tells a live reader who the feeds' threads are, in bounded memory if it may forget ended ones.
class LiveThreads {
 public:
  // `feeds` are those of the timeline's parts. The arguments must outlive it.
  LiveThreads(const Timeline& timeline, const std::vector<LiveFeed*>& feeds, LiveReader& reader)
      : timeline_(timeline), feeds_(feeds), reader_(reader) {}

  void allow_forgetting(std::function<void()> forgotten) { forgotten_ = std::move(forgotten); }

  void learn();
  // `up_to_date` says that no old event is still to be read. The next round ends at `horizon`.
  void learn_between_rounds(bool up_to_date, std::int64_t horizon);

  // Whether so many came while the consumer was stalled that some may lack their names.
  bool missed_some() const { return missed_some_; }

 private:
  // A thread number of a part.
  using Key = std::pair<std::size_t, std::uint32_t>;

  void add(std::size_t part, const ThreadRecord& record);
  void forget();

  const Timeline& timeline_;
  const std::vector<LiveFeed*>& feeds_;
  LiveReader& reader_;
  std::function<void()> forgotten_;
  std::map<Key, std::vector<ThreadRecord>> learned_;  // what the directory has, if it may forget
  std::size_t known_ = 0;                             // records in the directory
  std::size_t limit_ = kThreadHistory;                // forgetting pays above this
  std::size_t lasting_ = 0;                           // records that the feeds kept at that time
  std::int64_t read_until_ = 0;
  bool skipping_ = false;
  bool missed_some_ = false;
};

}  // namespace weft
