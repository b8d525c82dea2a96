#pragma once

#include <functional>
#include <vector>

#include "view/layout.h"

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

// What one event did.
struct Effects {
  enum class Edge : std::uint8_t { opens, closes, whole };
  struct Touch {
    LaneId lane;
    Edge edge;
    NameId name;
    Time begin;
  };

  std::vector<Touch> touches;  // the last is where the event is best shown
  TrackId waker = kNowhere;
  TrackId woken = kNowhere;
};

// The open item of each lane, and the items that the current segment has completed.
class Lanes {
 public:
  using TakeItems = std::function<void(LaneId, std::span<const Item>)>;
  using TakeBridge = std::function<void(LaneId, const Bridge&)>;

  Lanes(const Layout& layout, Time segment_begin)
      : layout_(layout), segment_begin_(segment_begin) {}

  // Without a call, the items of all lanes are kept.
  void keep_only(std::span<const LaneId> lanes);

  const Open& open_on(LaneId lane) { return state_of(lane).open; }
  // The lane must have no open item.
  void open(LaneId lane, const Open& open);
  // Does nothing if it has none.
  void close(LaneId lane, Time end, bool unfinished = false);
  // For an open item that has proved wrong.
  void hide(LaneId lane) { state_of(lane).open.hidden = true; }
  // A mark or a loss, whose end is known at once.
  void add(LaneId lane, const Open& open, Time end);
  // An item that reading its segment again would not make.
  void add_bridge(LaneId lane, const Bridge& bridge) { ended_bridges_.emplace_back(lane, bridge); }

  // Closes every item as unfinished, at the time that `ends` has for its machine.
  void cut_all(std::span<const Time> ends);

  std::size_t lanes_with_items() const { return with_items_.size(); }
  // Hands over what the segment made, lane by ascending lane. A bridge comes when it begins, and
  // again when it ends.
  void end_segment(Time end, const TakeItems& take_items, const TakeBridge& take_bridge);

  Effects* effects = nullptr;  // if set, is told what is touched

 private:
  struct State {
    Open open;
    std::vector<Item> items;
    LaneKind kind;
    bool kept = true;
    bool listed = false;  // in maybe_open_
  };

  State& state_of(LaneId lane) {
    if (lane >= states_.size()) [[unlikely]]
      add_states();
    return states_[lane];
  }
  void add_states();
  void tell(LaneId lane, Effects::Edge edge, const Open& open) const {
    if (effects != nullptr && !open.hidden && lane != kNowhere) [[unlikely]] {
      effects->touches.push_back({lane, edge, open.name, open.begin});
    }
  }
  void complete(LaneId lane, State& state, const Bridge& whole);
  void limit_room();

  const Layout& layout_;
  Time segment_begin_;
  std::vector<State> states_;
  std::vector<LaneId> maybe_open_;
  std::vector<LaneId> with_items_;
  std::vector<std::pair<LaneId, Bridge>> ended_bridges_;
};

}  // namespace weft::view
