#pragma once

#include <bit>
#include <functional>
#include <vector>

#include "view/item.h"

namespace weft::view {

// An item that has begun.
struct Open {
  Time begin = -1;           // negative if the lane has none
  std::uint64_t detail = 0;  // a counter's bits, or a loss's count
  NameId name = kNowhere;
  bool hidden = false;  // it takes its row, but is not shown

  explicit operator bool() const { return begin >= 0; }
};

// An item that is not within one segment of the trace. Bridges are kept as they are: they let
// reading start at any segment, and say how long a span is whose other end is far away.
struct Bridge {
  static constexpr Time kNotYet = INT64_MAX;

  Open open;
  Time end = kNotYet;
  bool unfinished = true;
};

// `known_until` stands in for an end that has not come.
Item item_of(LaneKind kind, const Bridge& bridge, Time known_until);

// What the lanes made of one segment. Its items are in one list, in the order in which they ended:
// with thousands of lanes, a list for each would cost every event a miss in the cache. It needs
// nothing from outside itself, so another thread can sort it.
struct Harvest {
  using TakeItems = std::function<void(LaneId, std::span<const Item>)>;

  struct Entry {
    Time begin;
    Time end;
    std::uint64_t detail;  // as in Open, or the place in `piles`
    LaneId lane;           // kNowhere if it has become a bridge
    std::uint32_t name_and_flags;

    [[gnu::always_inline]] Item item(LaneKind kind) const {
      const NameId name = name_and_flags >> kFlagBits;
      if (kind == LaneKind::counter) {
        const auto value = std::bit_cast<double>(detail);
        return {begin, end, 1, name, false, value, value};
      }
      const bool is_busy = kind != LaneKind::state || name == kRunning;
      const double amount = kind == LaneKind::losses
                                ? static_cast<double>(detail)
                                : static_cast<double>(is_busy ? end - begin : 0);
      return {begin, end, 1, name, (name_and_flags & kIsUnfinished) != 0, amount};
    }
  };
  static constexpr std::uint32_t kIsUnfinished = 1;
  static constexpr std::uint32_t kIsPile = 2;
  static constexpr unsigned kFlagBits = 2;

  template <class Take>
  [[gnu::always_inline]] void with_item(const Entry& entry, LaneKind kind, Take take) const {
    (entry.name_and_flags & kIsPile) != 0 ? take(piles[entry.detail]) : take(entry.item(kind));
  }
  // Lane by ascending lane.
  void for_each_lane(const TakeItems& take) const;
  void clear();

  std::span<const Entry> entries() const { return {room.data(), count}; }

  std::vector<Entry> room;  // grown by hand, since emplace_back() is a call for every item
  std::size_t count = 0;
  std::vector<Item> piles;  // each stands for very many items at one time
  // A bridge comes when it begins, and again when it ends.
  std::vector<std::pair<LaneId, Bridge>> bridges;
  std::vector<LaneKind> kinds;  // by lane
};

}  // namespace weft::view
