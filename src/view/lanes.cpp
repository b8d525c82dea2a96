#include "view/lanes.h"

#include <bit>
#include <utility>

namespace weft::view {

Item item_of(LaneKind kind, const Bridge& bridge, Time known_until) {
  const Open& open = bridge.open;
  Item item{.begin = open.begin, .end = bridge.end == Bridge::kNotYet ? known_until : bridge.end};
  item.name = open.name;
  item.unfinished = bridge.unfinished && kind != LaneKind::counter;
  if (kind == LaneKind::counter) {
    item.amount = item.most = std::bit_cast<double>(open.detail);
  } else if (kind == LaneKind::losses) {
    item.amount = static_cast<double>(open.detail);
  } else if (kind != LaneKind::state || open.name == kRunning) {
    item.amount = static_cast<double>(item.duration());
  }
  return item;
}

[[gnu::noinline]] void Lanes::add_states() {
  while (states_.size() < layout_.lanes.size()) {
    states_.push_back({.kind = layout_.lanes[states_.size()].kind, .kept = !states_.empty()});
  }
}

void Lanes::keep_only(std::span<const LaneId> lanes) {
  add_states();
  for (State& state : states_) state.kept = false;
  for (const LaneId lane : lanes) states_[lane].kept = true;
}

void Lanes::open(LaneId lane, const Open& open) {
  if (lane == kNowhere) return;
  State& state = state_of(lane);
  state.open = open;
  if (!std::exchange(state.listed, true)) maybe_open_.push_back(lane);
  tell(lane, Effects::Edge::opens, open);
}

inline void Lanes::complete(LaneId lane, State& state, const Bridge& whole) {
  // A segment cannot end while time stands still, so what piles up then is merged.
  constexpr std::size_t kMostAtOneTime = 1 << 12;
  if (!state.kept) return;
  if (whole.open.begin < segment_begin_) {
    ended_bridges_.emplace_back(lane, whole);
    return;
  }
  if (whole.open.hidden) return;
  std::vector<Item>& items = state.items;
  if (items.empty()) with_items_.push_back(lane);
  if (items.size() > kMostAtOneTime && items[items.size() - kMostAtOneTime].begin == whole.end) {
    items.back().absorb(state.kind, item_of(state.kind, whole, 0));
    return;
  }
  items.push_back(item_of(state.kind, whole, 0));
}

void Lanes::close(LaneId lane, Time end, bool unfinished) {
  State& state = state_of(lane);
  if (!state.open) return;
  if (!unfinished) tell(lane, Effects::Edge::closes, state.open);
  complete(lane, state, {state.open, std::max(end, state.open.begin), unfinished});
  state.open.begin = -1;
}

void Lanes::add(LaneId lane, const Open& open, Time end) {
  tell(lane, Effects::Edge::whole, open);
  complete(lane, state_of(lane), {open, end, false});
}

void Lanes::cut_all(std::span<const Time> ends) {
  for (const LaneId lane : maybe_open_) {
    close(lane, ends[layout_.tracks[layout_.lanes[lane].track].key.machine], true);
  }
}

// Room for items is used again, but each of many threads may have its turn at being the busy one.
void Lanes::limit_room() {
  constexpr std::size_t kMostRoom = 1 << 20;
  std::size_t room = 0;
  for (const State& state : states_) room += state.items.capacity();
  if (room <= kMostRoom) return;
  for (State& state : states_) state.items = std::vector<Item>();
}

void Lanes::end_segment(Time end, const TakeItems& take_items, const TakeBridge& take_bridge) {
  for (const auto& [lane, bridge] : ended_bridges_) take_bridge(lane, bridge);
  ended_bridges_.clear();
  std::sort(with_items_.begin(), with_items_.end());
  for (const LaneId lane : with_items_) {
    std::vector<Item>& items = states_[lane].items;
    if (states_[lane].kind == LaneKind::losses) {
      std::erase_if(items, [&](const Item& loss) {
        if (loss.end < end) return false;
        const auto count = static_cast<std::uint64_t>(std::min(loss.amount, 0x1p63));
        take_bridge(lane, {{loss.begin, count, loss.name}, loss.end, false});
        return true;
      });
    }
    if (!items.empty()) take_items(lane, items);
    items.clear();
  }
  limit_room();
  with_items_.clear();
  std::erase_if(maybe_open_, [&](LaneId lane) {
    State& state = states_[lane];
    state.listed = static_cast<bool>(state.open);
    return !state.listed;
  });
  for (const LaneId lane : maybe_open_) {
    const Open& open = states_[lane].open;
    if (open.begin >= segment_begin_) take_bridge(lane, {open});
  }
  segment_begin_ = end;
}

}  // namespace weft::view
