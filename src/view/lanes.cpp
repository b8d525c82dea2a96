#include "view/lanes.h"

#include <utility>

namespace weft::view {

[[gnu::noinline]] void Lanes::add_states() {
  for (; state_count_ < layout_.lanes.size(); ++state_count_) {
    states_.push_back({.kept = state_count_ != kNowhere});
    kinds_.push_back(layout_.lanes[state_count_].kind);
  }
}

[[gnu::noinline]] void Lanes::add_room() {
  constexpr std::size_t kStep = 1 << 12;
  harvest_.room.resize(harvest_.count + kStep);
}

void Lanes::keep_only(std::span<const LaneId> lanes) {
  add_states();
  for (State& state : states_) state.kept = false;
  for (const LaneId lane : lanes) states_[lane].kept = true;
}

[[gnu::noinline]] void Lanes::add_touch(const Effects::Touch& touch, bool hidden) const {
  if (!hidden && touch.lane != kNowhere) effects->touches.push_back(touch);
}

[[gnu::noinline]] void Lanes::pile_up(LaneId lane, const Bridge& whole) {
  Harvest::Entry& last = harvest_.room[states_[lane].last_entry];
  if ((last.name_and_flags & Harvest::kIsPile) == 0) {
    const Open first{last.begin, last.detail, last.name_and_flags >> Harvest::kFlagBits};
    last.detail = harvest_.piles.size();
    last.name_and_flags |= Harvest::kIsPile;
    harvest_.piles.push_back(item_of(kinds_[lane], {first, last.end, false}, 0));
  }
  harvest_.piles[last.detail].absorb(kinds_[lane], item_of(kinds_[lane], whole, 0));
}

void Lanes::add_loss(LaneId lane, const Open& open, Time end) {
  const std::size_t place = harvest_.count;
  tell(lane, Effects::Edge::whole, open);
  complete(lane, state_of(lane), open, end, false);
  if (harvest_.count != place) loss_entries_.push_back(place);
}

void Lanes::cut_all(const Ends& ends) {
  for (const auto& [lane, end] : ends.of_spans) close(lane, end, true);
  for (LaneId lane = 1; lane < state_count_; ++lane) {
    close(lane, ends.of_machines[layout_.tracks[layout_.lanes[lane].track].key.machine], true);
  }
}

std::size_t Lanes::end_segment(Time end, Harvest& harvest) {
  const std::size_t ended = harvest_.bridges.size();
  for (const std::size_t place : std::exchange(loss_entries_, {})) {
    Harvest::Entry& loss = harvest_.room[place];
    if (loss.end < end || (loss.name_and_flags & Harvest::kIsPile) != 0) continue;
    const Open open{loss.begin, loss.detail, loss.name_and_flags >> Harvest::kFlagBits};
    add_bridge(std::exchange(loss.lane, kNowhere), {open, loss.end, false});
  }
  add_states();
  for (LaneId lane = 1; lane < state_count_; ++lane) {
    if (states_[lane].open.begin >= segment_begin_) add_bridge(lane, {states_[lane].open});
  }
  segment_begin_ = end;
  std::swap(harvest, harvest_);
  harvest.kinds = kinds_;
  harvest_.clear();
  return harvest.bridges.size() - ended;
}

}  // namespace weft::view
