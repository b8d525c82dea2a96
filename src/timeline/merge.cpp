#include "timeline/merge.h"

#include <algorithm>

namespace weft {
namespace {

// With many sources batches shrink, so that together they stay small.
constexpr std::size_t kEventsInAllBatches = 1 << 15;
constexpr std::size_t kSmallestBatch = 32;
constexpr std::size_t kLargestBatch = 256;

// Bounds the storage that one read keeps alive when a filter leaves little of each batch.
constexpr std::size_t kMostBatchesInARead = 128;

}  // namespace

Merge::Merge(std::vector<std::unique_ptr<Source>> sources)
    : sources_(std::move(sources)),
      batch_size_(
          std::clamp(kEventsInAllBatches / (sources_.size() + 1), kSmallestBatch, kLargestBatch)) {}

bool Merge::refill(Cursor& cursor) const {
  if (!cursor.source->read(cursor.batch, batch_size_)) {
    cursor = {};
    return false;
  }
  cursor.next = cursor.batch.events.data();
  cursor.end = cursor.next + cursor.batch.events.size();
  cursor.held_by = 0;
  return true;
}

void Merge::rebuild() {
  std::erase_if(cursors_, [](const Cursor& cursor) { return cursor.source == nullptr; });
  ended_ = 0;
  const std::size_t count = cursors_.size();
  if (count == 0) return;
  std::vector<Key> winners(2 * count);
  for (std::size_t i = 0; i < count; ++i) winners[count + i] = {cursors_[i].next->ts, i};
  tree_.resize(count);
  for (std::size_t node = count - 1; node != 0; --node) {
    std::tie(winners[node], tree_[node]) = std::minmax(winners[2 * node], winners[2 * node + 1]);
  }
  tree_[0] = winners[1];
}

Event* Merge::take_all(MergedEvents& merged, Event* out, Event* out_end) {
  Cursor& cursor = cursors_[0];
  for (std::size_t batches = 0; out != out_end && batches < kMostBatchesInARead; ++batches) {
    const std::ptrdiff_t count = std::min(cursor.end - cursor.next, out_end - out);
    merged.storage.push_back(cursor.batch.storage);
    out = std::copy_n(cursor.next, count, out);
    cursor.next += count;
    if (cursor.next == cursor.end && !refill(cursor)) {
      cursors_.clear();
      break;
    }
  }
  return out;
}

Event* Merge::take_in_order(MergedEvents& merged, Event* out, Event* out_end) {
  constexpr Key kEnded = {INT64_MAX, SIZE_MAX};
  const std::size_t count = cursors_.size();
  const std::uint64_t this_read = reads_;
  Cursor* const cursors = cursors_.data();
  Key* const tree = tree_.data();
  Key winner = tree[0];
  std::size_t batches = 0;
  while (out != out_end) {
    const std::size_t index = winner.cursor;
    Cursor& cursor = cursors[index];
    if (cursor.held_by != this_read) {
      merged.storage.push_back(cursor.batch.storage);
      cursor.held_by = this_read;
    }
    *out++ = *cursor.next++;
    // With many streams, neither has been in the cache for a long time.
    __builtin_prefetch(out[-1].data);
    __builtin_prefetch(cursor.next + 2);
    if (cursor.next != cursor.end) [[likely]] {
      winner = {cursor.next->ts, index};
    } else if (refill(cursor)) {
      winner = {cursor.next->ts, index};
      if (++batches == kMostBatchesInARead) out_end = out;
    } else if (2 * ++ended_ < count) {
      winner = kEnded;
    } else {
      rebuild();
      return out;
    }
    for (std::size_t node = (count + index) / 2; node != 0; node /= 2) {
      // Which stream is next cannot be predicted, so the keys change places under a mask.
      const Key other = tree[node];
      const std::int64_t mask = -static_cast<std::int64_t>(
          (other.ts < winner.ts) | ((other.ts == winner.ts) & (other.cursor < winner.cursor)));
      const Key change{(other.ts ^ winner.ts) & mask, (other.cursor ^ winner.cursor) & mask};
      tree[node] = {other.ts ^ change.ts, other.cursor ^ change.cursor};
      winner = {winner.ts ^ change.ts, winner.cursor ^ change.cursor};
    }
  }
  tree[0] = winner;
  return out;
}

bool Merge::read(MergedEvents& merged, std::size_t limit) {
  merged.storage.clear();
  if (reads_++ == 0) {
    for (const auto& source : sources_)
      refill(cursors_.emplace_back(Cursor{.source = source.get()}));
    rebuild();
  }
  merged.events.resize(cursors_.empty() ? 0 : limit);
  if (cursors_.empty()) return false;
  Event* const begin = merged.events.data();
  const Event* end = cursors_.size() == 1 ? take_all(merged, begin, begin + limit)
                                          : take_in_order(merged, begin, begin + limit);
  merged.events.resize(end - begin);
  return true;
}

}  // namespace weft
