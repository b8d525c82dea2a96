#include "timeline/merge.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

// With many sources batches shrink, so that together they stay small.
constexpr std::size_t kEventsInAllBatches = 1 << 15;
constexpr std::size_t kSmallestBatch = 32;
constexpr std::size_t kLargestBatch = 256;

// Bounds the storage that one read keeps alive when a filter leaves little of each batch.
// It is 32 for the largest batches.
std::size_t most_batches_in_a_read(std::size_t batch_size) {
  return std::min<std::size_t>(32 * kLargestBatch / batch_size, 128);
}

constexpr std::uint64_t kEndedKey = UINT64_MAX;

}  // namespace

// A time before the base is 0, and so wins at once. That is right, since no other in the tree is
// that early. All that are too late to count are equal, and the tree is rebuilt before one wins.
class Merge::Keys {
 public:
  Keys(std::int64_t base, std::size_t leaves)
      : base_(base), shift_(std::countr_zero(leaves)), far_((kEndedKey >> shift_) - 1) {}

  Key of(std::int64_t ts, std::size_t index) const {
    const std::uint64_t since = static_cast<std::uint64_t>(ts) - static_cast<std::uint64_t>(base_);
    if (ts < base_) [[unlikely]] {
      return index;
    }
    return (std::min(since, far_ - 1) + 1) << shift_ | index;
  }
  Key first_far() const { return far_ << shift_; }

  // It is worked out one turn early, so that the next winner does not wait for it.
  void look_ahead(Cursor& cursor, std::size_t index) const {
    if (cursor.next + 1 != cursor.end) [[likely]] {
      cursor.following = of(cursor.next[1].ts, index);
    }
  }

 private:
  const std::int64_t base_;
  const unsigned shift_;
  const std::uint64_t far_;
};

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
  base_ = INT64_MAX;
  for (const Cursor& cursor : cursors_) base_ = std::min(base_, cursor.next->ts);
  // With every leaf at one depth, the length of a climb is always predicted.
  const std::size_t leaves = std::bit_ceil(count);
  const Keys keys(base_, leaves);
  std::vector<Key> winners(2 * leaves, kEndedKey);
  for (std::size_t i = 0; i < count; ++i) {
    winners[leaves + i] = keys.of(cursors_[i].next->ts, i);
    keys.look_ahead(cursors_[i], i);
  }
  tree_.resize(leaves);
  for (std::size_t node = leaves - 1; node != 0; --node) {
    std::tie(winners[node], tree_[node]) = std::minmax(winners[2 * node], winners[2 * node + 1]);
  }
  tree_[0] = winners[1];
}

Event* Merge::take_all(MergedEvents& merged, Event* out, Event* out_end) {
  Cursor& cursor = cursors_[0];
  const std::size_t most_batches = most_batches_in_a_read(batch_size_);
  for (std::size_t batches = 0; out != out_end && batches < most_batches; ++batches) {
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
  const std::size_t leaves = tree_.size();
  const Keys keys(base_, leaves);
  const Key first_far = keys.first_far();
  const std::uint64_t this_read = reads_;
  Cursor* const cursors = cursors_.data();
  Key* const tree = tree_.data();
  Key winner = tree[0];
  std::size_t batches_left = most_batches_in_a_read(batch_size_);
  do {
    const std::size_t index = winner & (leaves - 1);
    Cursor& cursor = cursors[index];
    if (cursor.held_by != this_read) [[unlikely]] {
      merged.storage.push_back(cursor.batch.storage);
      cursor.held_by = this_read;
    }
    const Event* const event = cursor.next++;
    winner = cursor.following;
    // With many streams, neither has been in the cache for a long time.
    __builtin_prefetch(event->data);
    __builtin_prefetch(event + 4);
    *out++ = *event;
    if (event + 1 != cursor.end) [[likely]] {
      keys.look_ahead(cursor, index);
    } else if (refill(cursor)) {
      winner = keys.of(cursor.next->ts, index);
      keys.look_ahead(cursor, index);
      if (--batches_left == 0) out_end = out;
    } else if (2 * ++ended_ < cursors_.size()) {
      winner = kEndedKey;
    } else {
      rebuild();
      return out;
    }
    for (std::size_t node = (leaves + index) / 2; node != 0; node /= 2) {
      const Key other = tree[node];
      const Key earlier = other < winner ? other : winner;
      tree[node] = other ^ winner ^ earlier;
      winner = earlier;
    }
  } while (out != out_end && winner < first_far);
  tree[0] = winner;
  if (winner >= first_far) rebuild();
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
