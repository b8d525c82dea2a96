#pragma once

#include <optional>
#include <string>

#include "view/replay.h"

// Questions about single things, which are answered from the trace itself.
namespace weft::view {

// An exact item, and the events that made it.
struct Found {
  LaneId lane = kNowhere;
  Item item;
  std::vector<std::string> events;  // as `report --format json` prints them
  TrackId thread = kNowhere;        // that wrote the first
  TrackId end_thread = kNowhere;    // and the last
  std::optional<SpanPlace> span;    // if it is one, and is whole or never ended
};

std::string json_of(const Timeline& timeline, const Event& event, const Thread& author);

// The item of these lanes that is at `time`, or else the nearest within `tolerance`. A lone mark of
// a span's begin or end stands for that span.
std::optional<Found> find_item(const Survey& survey, std::span<const LaneId> lanes, Time time,
                               Time tolerance, Progress& progress);

// The first item of a lane that begins after `time`, or the last that begins before it.
std::optional<Found> find_neighbour(const Survey& survey, LaneId lane, Time time, bool forwards,
                                    Progress& progress);

// The item of the first event at `time` that `is_it` accepts.
std::optional<Found> find_event(const Survey& survey, Time time,
                                const std::function<bool(const Event&)>& is_it, Progress& progress);

// `track` is its own or its thread's, or kNowhere for any. A span that has no row is found on the
// lane of its begin's mark.
std::optional<Found> find_span(const Survey& survey, std::string_view name, Time begin,
                               Time duration, TrackId track, Progress& progress);

// The outermost span with this name that a thread was in at a time.
std::optional<Found> find_span_around(const Survey& survey, std::string_view name, Time time,
                                      TrackId thread, Progress& progress);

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

}  // namespace weft::view
