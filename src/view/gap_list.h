#pragma once

#include <map>
#include <optional>
#include <vector>

#include "view/item.h"

namespace weft::view {

// Every loss by itself, however close the summary has merged them.
class GapList {
 public:
  struct Gap {
    Time begin;
    LaneId lane;
  };
  struct Tally {
    std::uint32_t gaps = 0;
    std::uint32_t uncounted = 0;  // of those, the ones whose size is not known
    std::uint64_t lost = 0;       // events, in the others
  };

  // In time order. One that the selection leaves out is drawn, but is not among all().
  void add(const Gap& gap, std::optional<std::uint64_t> lost, bool is_selected) {
    if (is_selected) all_.push_back(gap);
    OfLane& own = by_lane_[gap.lane];
    own.begins.push_back(gap.begin);
    own.lost_before.push_back(own.lost_before.back() + lost.value_or(0));
    if (!lost) own.uncounted.push_back(gap.begin);
  }

  const std::vector<Gap>& all() const { return all_; }
  // The place of the first that begins then or later.
  std::size_t place_at(Time time) const {
    return std::ranges::lower_bound(all_, time, {}, &Gap::begin) - all_.begin();
  }

  // Adds those of a lane that begin in an inclusive range.
  void count(LaneId lane, Time from, Time to, Tally& tally) const {
    const auto own = by_lane_.find(lane);
    if (own == by_lane_.end()) return;
    const auto within = [&](const std::vector<Time>& times) {
      return std::ranges::upper_bound(times, to) - std::ranges::lower_bound(times, from);
    };
    tally.gaps += within(own->second.begins);
    tally.uncounted += within(own->second.uncounted);
    const std::vector<Time>& begins = own->second.begins;
    const std::vector<std::uint64_t>& sums = own->second.lost_before;
    tally.lost += sums[std::ranges::upper_bound(begins, to) - begins.begin()] -
                  sums[std::ranges::lower_bound(begins, from) - begins.begin()];
  }

 private:
  struct OfLane {
    std::vector<Time> begins;
    std::vector<Time> uncounted;
    std::vector<std::uint64_t> lost_before{0};  // each gap, and then in all; it may wrap around
  };

  std::vector<Gap> all_;
  std::map<LaneId, OfLane> by_lane_;
};

}  // namespace weft::view
