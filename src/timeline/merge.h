#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "event/source.h"

namespace weft {

// Consecutive events of a merge.
struct MergedEvents {
  std::vector<Event> events;
  std::vector<std::shared_ptr<const void>> storage;  // keeps their bytes and packets alive
};

// Puts the events of many sources in time order; a tie goes to the earlier source. Each source's
// own order is kept, even where its time runs backwards.
class Merge {
 public:
  explicit Merge(std::vector<std::unique_ptr<Source>> sources = {});

  // Replaces `merged` with 1 to `limit` events; returns false at the end. The events stay valid
  // through later reads.
  bool read(MergedEvents& merged, std::size_t limit);

 private:
  // An event's place in the order, as one number: its time since `base_`, and below that the
  // index of its cursor.
  using Key = std::uint64_t;
  struct Cursor {
    const Event* next = nullptr;
    const Event* end = nullptr;
    Key following = 0;          // of the event after `next`, if the batch has one
    std::uint64_t held_by = 0;  // the last read that was given this batch's storage
    Source* source = nullptr;
    Batch batch;
  };
  class Keys;
  bool refill(Cursor& cursor) const;
  void rebuild();
  Event* take_all(MergedEvents& merged, Event* out, Event* out_end);
  Event* take_in_order(MergedEvents& merged, Event* out, Event* out_end);

  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<Cursor> cursors_;
  // A loser tree: node n has children 2n and 2n+1, cursor i is the leaf tree_.size() + i, and
  // tree_[0] is the winner. Replacing the winner takes one comparison a level, and no branch.
  std::vector<Key> tree_;
  std::int64_t base_ = 0;  // the earliest time when the tree was built
  std::size_t batch_size_;
  std::size_t ended_ = 0;  // cursors that are still in the tree
  std::uint64_t reads_ = 0;
};

}  // namespace weft
