#include "live/threads.h"

#include <algorithm>
#include <set>

#include "recording/thread_history.h"

namespace weft {
namespace {

// Records that may come while the consumer is stalled.
constexpr std::size_t kMostInStall = 16 * kThreadHistory;

}  // namespace

void LiveThreads::add(std::size_t part, const ThreadRecord& record) {
  reader_.directory().add(timeline_.parts[part], record);
  if (forgotten_) learned_[{part, record.key}].push_back(record);
  ++known_;
}

void LiveThreads::learn() {
  for (std::size_t part = 0; part < feeds_.size(); ++part) {
    for (const ThreadRecord& record : feeds_[part]->take_threads()) {
      if (!forgotten_ || known_ < lasting_ + kMostInStall) {
        add(part, record);
        continue;
      }
      skipping_ = missed_some_ = true;
      // The name that the directory has must not outlast this record.
      const auto known = learned_.find({part, record.key});
      if (known != learned_.end() && !known->second.back().comm.empty())
        add(part, nameless_from(record, record.from));
    }
  }
}

void LiveThreads::learn_between_rounds(bool up_to_date, std::int64_t horizon) {
  learn();
  // A consumer that is never up to date must not leave the newer threads nameless for ever.
  if (forgotten_ && ((known_ > limit_ && up_to_date) || skipping_)) forget();
  read_until_ = horizon;
}

// Keeps the threads that the feeds still know, and every name that an unread event may have.
void LiveThreads::forget() {
  auto all = std::exchange(learned_, {});
  std::set<Key> lasting;
  lasting_ = known_ = 0;
  for (std::size_t part = 0; part < feeds_.size(); ++part) {
    for (ThreadRecord& record : feeds_[part]->recent_threads()) {
      lasting.emplace(part, record.key);
      all[{part, record.key}].push_back(std::move(record));
      ++lasting_;
    }
  }
  reader_.forget_threads();
  forgotten_();
  for (auto& [key, records] : all) {
    const std::size_t part = key.first;
    sort_by_time(records);
    const auto unread =
        std::partition_point(records.begin(), records.end(), [&](const ThreadRecord& record) {
          return timeline_.time_of(record.from, timeline_.parts[part]) < read_until_;
        });
    if (unread == records.end() && !lasting.contains(key)) continue;
    auto record = unread == records.begin() ? unread : unread - 1;
    // An event that comes late must not get a later name.
    if (records.front().comm != record->comm) add(part, nameless_before(*record));
    for (; record != records.end(); ++record) {
      // Of two with the same time, the directory would keep the second.
      if (record + 1 == records.end() || record[1].from != record->from) add(part, *record);
    }
  }
  limit_ = 2 * known_ + kThreadHistory;
  skipping_ = false;
}

}  // namespace weft
