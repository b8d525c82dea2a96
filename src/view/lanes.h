#pragma once

#include <optional>
#include <vector>

#include "model/spans.h"
#include "view/harvest.h"
#include "view/layout.h"

namespace weft::view {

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
  TrackId thread = kNowhere;   // that wrote it
  TrackId waker = kNowhere;
  TrackId woken = kNowhere;
  std::optional<Span> begun;
  std::vector<Span> ended;  // whole or not

  void clear() {
    touches.clear();
    thread = woken = kNowhere;
    begun.reset();
    ended.clear();
  }
};

// The last times that are known.
struct Ends {
  std::vector<Time> of_machines;
  std::vector<std::pair<LaneId, Time>> of_spans;  // that never ended; those are as `why` has them
};

// The open item of each lane, and the items that the current segment has completed.
class Lanes {
 public:
  Lanes(const Layout& layout, Time segment_begin)
      : layout_(layout), segment_begin_(segment_begin) {}

  // Without a call, the items of all lanes are kept.
  void keep_only(std::span<const LaneId> lanes);

  const Open& open_on(LaneId lane) { return state_of(lane).open; }
  // The lane must have no open item.
  [[gnu::always_inline]] void open(LaneId lane, Time begin, NameId name, bool hidden = false,
                                   std::uint64_t detail = 0) {
    if (lane == kNowhere) return;
    State& state = state_of(lane);
    state.open.begin = begin;
    state.open.detail = detail;
    state.open.name = name;
    state.open.hidden = hidden;
    tell(lane, Effects::Edge::opens, state.open);
  }
  // Does nothing if it has none.
  [[gnu::always_inline]] void close(LaneId lane, Time end, bool unfinished = false) {
    State& state = state_of(lane);
    if (!state.open) return;
    if (!unfinished) tell(lane, Effects::Edge::closes, state.open);
    complete(lane, state, state.open, std::max(end, state.open.begin), unfinished);
    state.open.begin = -1;
  }
  void prefetch(LaneId lane) const {
    __builtin_prefetch(states_.data() + std::min(lane, state_count_));
  }
  // For an open item that has proved wrong.
  void hide(LaneId lane) { state_of(lane).open.hidden = true; }
  [[gnu::always_inline]] void mark(LaneId lane, Time time, NameId name) {
    const Open open{time, 0, name};
    tell(lane, Effects::Edge::whole, open);
    complete(lane, state_of(lane), open, time, false);
  }
  void add_loss(LaneId lane, const Open& open, Time end);
  // An item that reading its segment again would not make.
  void add_bridge(LaneId lane, const Bridge& bridge) {
    harvest_.bridges.emplace_back(lane, bridge);
  }

  // Closes every item as unfinished.
  void cut_all(const Ends& ends);

  // Hands over what the segment made, in exchange for the memory of an earlier harvest. Returns how
  // many bridges began in it.
  std::size_t end_segment(Time end, Harvest& harvest);

  Effects* effects = nullptr;  // if set, is told what is touched

 private:
  struct State {
    Open open;
    Time last_begin = -1;  // of its last entry in this segment
    std::uint32_t last_entry = 0;
    std::uint16_t at_one_time = 0;  // how many of its entries have that begin
    bool kept = true;
  };

  [[gnu::always_inline]] State& state_of(LaneId lane) {
    if (lane >= state_count_) [[unlikely]]
      add_states();
    return states_[lane];
  }
  void add_states();
  void add_room();
  [[gnu::always_inline]] void tell(LaneId lane, Effects::Edge edge, const Open& open) const {
    if (effects != nullptr) [[unlikely]] {
      add_touch({lane, edge, open.name, open.begin}, open.hidden);
    }
  }
  void add_touch(const Effects::Touch& touch, bool hidden) const;

  [[gnu::always_inline]] void complete(LaneId lane, State& state, const Open& open, Time end,
                                       bool unfinished) {
    // A segment cannot end while time stands still, so what piles up then is merged.
    constexpr std::uint16_t kMostAtOneTime = 1 << 12;
    constexpr std::size_t kLookAhead = 16;
    if (!state.kept) return;
    if (open.begin < segment_begin_) [[unlikely]] {
      return add_bridge(lane, {open, end, unfinished});
    }
    if (open.hidden) return;
    const bool stands_still = state.last_begin == end;
    if (stands_still && state.at_one_time == kMostAtOneTime) [[unlikely]] {
      return pile_up(lane, {open, end, unfinished});
    }
    state.at_one_time = stands_still ? state.at_one_time + 1 : 0;
    state.last_begin = open.begin;
    if (harvest_.count == harvest_.room.size()) [[unlikely]] {
      add_room();
    }
    state.last_entry = harvest_.count;
    Harvest::Entry& entry = harvest_.room[harvest_.count++];
    __builtin_prefetch(&entry + kLookAhead, 1);  // another core has read it
    entry.begin = open.begin;
    entry.end = end;
    entry.detail = open.detail;
    entry.lane = lane;
    entry.name_and_flags =
        open.name << Harvest::kFlagBits | (unfinished ? Harvest::kIsUnfinished : 0);
  }
  void pile_up(LaneId lane, const Bridge& whole);

  const Layout& layout_;
  Time segment_begin_;
  std::vector<State> states_;
  LaneId state_count_ = 0;
  std::vector<LaneKind> kinds_;
  Harvest harvest_;
  std::vector<std::size_t> loss_entries_;
};

}  // namespace weft::view
