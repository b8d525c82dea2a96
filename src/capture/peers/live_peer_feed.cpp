#include "capture/peers/live_peer_feed.h"

#include <algorithm>

#include "recording/thread_history.h"

namespace weft {

const LiveClock LivePeerFeed::kRaw;

void LivePeerFeed::add_thread(ThreadRecord record) {
  if (new_threads_.size() >= 32 * kThreadHistory)
    new_threads_ = latest_names(new_threads_, 8 * kThreadHistory);
  new_threads_.push_back(std::move(record));
}

std::vector<ThreadRecord> LivePeerFeed::take_threads() {
  if (!time_.shift.is_known()) return {};
  for (ThreadRecord& record : new_threads_) {
    // 0 stands for "since ever", and could be shifted to before the clock's zero.
    if (record.from != Ticks{})
      record.from = time_.shift.convert(0, static_cast<PeerTicks>(record.from));
    threads_[record.key] = {record, ++sightings_};
  }
  if (threads_.size() > 2 * kThreadHistory) forget_quiet_threads();
  return std::exchange(new_threads_, {});
}

void LivePeerFeed::forget_quiet_threads() {
  std::vector<std::uint64_t> seen;
  seen.reserve(threads_.size());
  for (const auto& [key, known] : threads_) seen.push_back(known.seen);
  const auto oldest_kept = seen.end() - kThreadHistory;
  std::nth_element(seen.begin(), oldest_kept, seen.end());
  std::erase_if(threads_, [&](const auto& entry) { return entry.second.seen < *oldest_kept; });
}

std::vector<ThreadRecord> LivePeerFeed::recent_threads() {
  std::vector<ThreadRecord> records;
  records.reserve(threads_.size());
  for (const auto& [key, known] : threads_) records.push_back(known.record);
  return records;
}

void LivePeerFeed::correct(Batch& batch, const Stream& stream) {
  // What has arrived is not of the future. After a step of the peer's clock it would seem so, and
  // would block its stream until then.
  const std::int64_t now = time_.clock.now();
  const auto ts_of = [&](std::int64_t raw) {
    const std::int64_t ts = time_.at(stream.cpu, raw);
    return ts > now + kLongestSilence ? now : ts;
  };
  Event& first = batch.events.front();
  if (first.type->kind != Kind::lost) {
    for (Event& event : batch.events) event.ts = ts_of(event.ts);
    const auto author = threads_.find(static_cast<std::uint32_t>(first.tid));
    if (author != threads_.end()) author->second.seen = ++sightings_;
    return;
  }
  // A loss is alone in its batch. One before a stream's first event starts with the session.
  const auto corrected = [&](std::int64_t raw) {
    return raw == 0 ? 0 : std::max<std::int64_t>(0, ts_of(raw));
  };
  auto loss = std::make_shared<Loss>(first.loss());
  first.ts = corrected(first.ts);
  loss->until = std::max(first.ts, corrected(loss->until));
  first.packet = loss.get();
  batch.storage = std::move(loss);
}

}  // namespace weft
