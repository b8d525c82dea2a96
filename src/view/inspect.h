#pragma once

#include <optional>
#include <string>

#include "view/builder.h"
#include "view/replay.h"

// Questions about single things, which are answered from the trace itself.
namespace weft::view {

// An exact item, and the events that made it.
struct Found {
  LaneId lane = kNowhere;
  Item item;
  std::vector<std::string> events;  // as `report --format json` prints them
  // Of the first event.
  std::uint32_t part = 0;
  std::int32_t tid = kNoThread;
};

// The item of these lanes that is at `time`, or else the nearest within `tolerance`.
std::optional<Found> find_item(const Survey& survey, std::span<const LaneId> lanes, Time time,
                               Time tolerance, Progress& progress);

// A span that has no row is found as the mark of its begin. `track` may be kNowhere.
std::optional<Found> find_span(const Survey& survey, std::string_view name, Time begin,
                               Time duration, TrackId track, Progress& progress);

struct Wakeup {
  Time time;
  TrackId waker;
  TrackId woken;
  std::optional<Time> runs_at;
};
struct Wakeups {
  std::vector<Wakeup> list;
  bool is_truncated = false;
};

// The wake-ups of and by a thread in a range, and the one that it was waiting on at the start.
Wakeups find_wakeups(const Survey& survey, TrackId thread, Time from, Time to, Progress& progress);

// Where an event is among those that pass a filter.
struct Cursor {
  Time time = 0;
  std::int64_t rank = 0;  // among those at that time

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Cursor&) const = default;
};
struct Hit {
  Cursor cursor;
  std::string event;
  std::optional<Found> found;
};

// The nearest event after or before `start` that passes. It waits for the builder where it must.
std::optional<Hit> search(const Builder& builder, const Filter& filter, Cursor start, bool forwards,
                          Progress& progress);

}  // namespace weft::view
