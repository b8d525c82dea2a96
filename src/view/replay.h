#pragma once

#include <functional>

#include "view/survey.h"

namespace weft::view {

// An event as it is read again.
struct Happening {
  const Event& event;
  const Thread& author;
  Time time;
  const Effects& effects;
};

// Reads segments again, for the exact items and the events behind them.
struct Replay {
  // The segments from `first` before `end`.
  std::size_t first = 0;
  std::size_t end = 0;
  // Only these come out right; other threads' events may be skipped. None means all lanes.
  std::span<const LaneId> lanes;

  // If set, gets each segment's items, which leaves out the bridges.
  Harvest::TakeItems take_items;
  // If set, sees the events from `watch_from` on, until it returns false.
  std::function<bool(const Happening&)> watch;
  Time watch_from = 0;

  void run(const Survey& survey, Progress& progress) const;
};

// A lane's items in a window.
struct Drawing {
  LaneId lane;
  std::vector<Item> items;
};

struct Window {
  Time from = 0;  // both inclusive
  Time to = 0;
  Time pixel = 0;             // items that fit in it together are merged; none if it is 0
  std::uint64_t reading = 0;  // the events that may be read again
  bool is_coarse = false;     // that was too few: some merged items are wider than two pixels
  std::vector<Drawing> drawings;

  // Fills `is_coarse`, and `drawings` in the order of `lanes`, which must be distinct.
  void draw(const Survey& survey, std::span<const LaneId> lanes, Progress& progress);
};

}  // namespace weft::view
