#include "view/inspect.h"

#include "model/gaps.h"
#include "output/printer.h"

namespace weft::view {
namespace {

using Edge = Effects::Edge;

std::string json_of(const Timeline& timeline, const Event& event, const Thread& author) {
  Chunk chunk;
  chunk.events = {event};
  if (event.type->kind == Kind::lost) chunk.events[0].ts = recorded_time_of(event);
  chunk.authors = {&author};
  Printed printed;
  make_printer(timeline, {.format = OutputFormat::json})->print(chunk, printed);
  std::string_view line = printed.lines.view();
  line.remove_suffix(1);
  return std::string(line);
}

// Shows `visit` the events at one time, until it returns false.
void visit_time(const Survey& survey, Time time, std::span<const LaneId> lanes, Progress& progress,
                const std::function<bool(const Happening&)>& visit) {
  const std::size_t segment = survey.summary.segment_at(time);
  if (segment == survey.summary.segments().size()) return;
  const auto watch = [&](const Happening& now) { return now.time == time && visit(now); };
  Replay{segment, segment + 1, lanes, nullptr, watch, time}.run(survey, progress);
}

Time distance(const Item& item, Time time) {
  return std::max({item.begin - time, time - item.end, Time{0}});
}

// Of two as near, the one that begins later: so a loss can be found within another CPU's.
std::optional<Found> nearest_in(const Window& window, Time time) {
  const auto rank = [&](const Item& item) { return std::pair(distance(item, time), -item.begin); };
  std::optional<Found> best;
  for (const Drawing& drawing : window.drawings) {
    for (const Item& item : drawing.items) {
      if (!best || rank(item) <= rank(best->item)) best = {drawing.lane, item};
    }
  }
  return best;
}

Window draw_exactly(const Survey& survey, LaneId lane, Time from, Time to, Progress& progress) {
  Window window{from, to, 0, UINT64_MAX};
  window.draw(survey, {&lane, 1}, progress);
  return window;
}

void add_events(const Survey& survey, Found& found, Progress& progress) {
  constexpr std::size_t kMostMarks = 16;
  const Item& item = found.item;
  const LaneKind kind = survey.layout.lanes[found.lane].kind;
  const auto add = [&](Time time, Edge edge) {
    visit_time(survey, time, {&found.lane, 1}, progress, [&](const Happening& now) {
      for (const Effects::Touch& touch : now.effects.touches) {
        if (touch.lane != found.lane || touch.edge != edge) continue;
        if (edge != Edge::whole && (touch.begin != item.begin || touch.name != item.name)) continue;
        if (found.events.empty()) {
          found.part = now.event.stream().trace->index;
          found.tid = now.event.tid;
        }
        found.events.push_back(json_of(survey.timeline, now.event, now.author));
        return kind == LaneKind::marks && found.events.size() < kMostMarks;
      }
      return true;
    });
  };
  if (kind == LaneKind::marks || kind == LaneKind::losses) return add(item.begin, Edge::whole);
  add(item.begin, Edge::opens);
  if (kind != LaneKind::counter && !item.unfinished) add(item.end, Edge::closes);
}

// The last of the items that a touch may mean.
std::optional<Found> find_touched(const Survey& survey, const Effects::Touch& touch, Time time,
                                  Progress& progress) {
  std::optional<Found> found;
  const Window window = draw_exactly(survey, touch.lane, time, time, progress);
  for (const Item& item : window.drawings[0].items) {
    if (item.begin == touch.begin && item.name == touch.name) {
      found = {touch.lane, item};
    }
  }
  return found;
}

// A hit, with what tells its event from others at that time.
struct Candidate {
  Cursor cursor;
  const Stream* stream;
  std::int32_t tid;
  std::string anonymous;
  std::string event;
};

std::optional<Candidate> search_range(const Survey& survey, Selection range, const Filter& filter,
                                      Cursor start, bool forwards, Progress& progress) {
  range.filters = {filter};
  Reader reader(survey.timeline, range,
                authors_for(survey.timeline, {.format = OutputFormat::json}), progress);
  Sieve shown(survey.timeline, survey.selection);
  FlatMap<bool> is_named;  // a Reader also gives losses, and the stacks of what passes
  std::optional<Candidate> best;
  Cursor cursor{-1};
  bool is_over = false;
  for (Chunk chunk; !is_over && reader.read(chunk);) {
    std::optional<std::pair<std::size_t, Cursor>> taken;
    for (std::size_t index = 0; index < chunk.events.size() && !is_over; ++index) {
      const Event& event = chunk.events[index];
      const auto names = [&] {
        return event.type->kind != Kind::lost && filter.selects(event.type->name);
      };
      if (!is_named.get(event.type, names) || !shown.passes(event, chunk.authors[index])) continue;
      const Time time = survey.time_of(event.ts);
      cursor = {time, time == cursor.time ? cursor.rank + 1 : 0};
      is_over = forwards ? cursor > start : cursor >= start;
      if (is_over == forwards) taken = {index, cursor};
    }
    if (!taken) continue;
    const Event& event = chunk.events[taken->first];
    best = {taken->second, &event.stream(), event.tid, json_of(survey.timeline, event, {}),
            json_of(survey.timeline, event, *chunk.authors[taken->first])};
  }
  return best;
}

Hit locate(const Survey& survey, const Candidate& candidate, Progress& progress) {
  Hit hit{candidate.cursor, candidate.event};
  std::optional<Effects::Touch> touch;
  visit_time(survey, hit.cursor.time, {}, progress, [&](const Happening& now) {
    if (&now.event.stream() != candidate.stream || now.event.tid != candidate.tid ||
        json_of(survey.timeline, now.event, {}) != candidate.anonymous) {
      return true;
    }
    if (!now.effects.touches.empty()) touch = now.effects.touches.back();
    return false;
  });
  if (touch) hit.found = find_touched(survey, *touch, hit.cursor.time, progress);
  if (hit.found) add_events(survey, *hit.found, progress);
  return hit;
}

}  // namespace

std::optional<Found> find_item(const Survey& survey, std::span<const LaneId> lanes, Time time,
                               Time tolerance, Progress& progress) {
  // The summary says roughly where, so that one segment is read however wide the tolerance is.
  Window window{time - tolerance, time + tolerance, tolerance / 4, survey.limits.quick_reading};
  window.draw(survey, lanes, progress);
  std::optional<Found> found = nearest_in(window, time);
  if (found && found->item.count != 1) {
    const Found merged = *found;
    for (const Time near :
         {std::clamp(time, merged.item.begin, merged.item.end), merged.item.begin}) {
      // While the summary is being built, a loss may reach past it.
      const std::size_t place = survey.summary.segment_at(std::min(near, survey.known_until()));
      const Segment& segment = survey.summary.segments()[place];
      found = nearest_in(
          draw_exactly(survey, merged.lane, segment.begin, segment.end - 1, progress), time);
      if (found) break;
    }
  }
  if (!found || distance(found->item, time) > tolerance) return std::nullopt;
  add_events(survey, *found, progress);
  return found;
}

std::optional<Found> find_span(const Survey& survey, std::string_view name, Time begin,
                               Time duration, TrackId track, Progress& progress) {
  std::vector<Effects::Touch> touches;
  visit_time(survey, begin, {}, progress, [&](const Happening& now) {
    if (now.event.type->kind == Kind::begin && now.event.type->name == name &&
        !now.effects.touches.empty()) {
      touches.push_back(now.effects.touches.back());
    }
    return true;
  });
  std::optional<Found> best;
  for (const Effects::Touch& touch : touches) {
    if (track != kNowhere && survey.layout.lanes[touch.lane].track != track) continue;
    std::optional<Found> found = find_touched(survey, touch, begin, progress);
    if (!found || (touch.edge == Edge::opens && found->item.duration() != duration)) continue;
    best = std::move(found);
    if (touch.edge == Edge::opens) break;
  }
  if (best) add_events(survey, *best, progress);
  return best;
}

Wakeups find_wakeups(const Survey& survey, TrackId thread, Time from, Time to, Progress& progress) {
  constexpr std::size_t kMostWakeups = 200;
  const std::vector<Segment>& segments = survey.summary.segments();
  const LaneId state = survey.layout.tracks[thread].lane(LaneKind::state);
  Wakeups wakeups;
  if (state == kNowhere || from >= survey.summary.end()) return wakeups;
  const Window at_start = draw_exactly(survey, state, from, from, progress);
  for (const Item& item : at_start.drawings[0].items) {
    if (item.name == kRunnable) from = std::min(from, item.begin);
  }

  Replay replay{.first = survey.summary.segment_at(from), .lanes = {&state, 1}, .watch_from = from};
  replay.end = replay.first;
  for (std::uint64_t events = 0;
       replay.end < segments.size() && segments[replay.end].begin <= to;) {
    wakeups.is_truncated = events > survey.limits.patient_reading / 16;
    if (wakeups.is_truncated) break;
    events += segments[replay.end++].events;
  }
  if (replay.end == replay.first) return wakeups;
  std::map<LaneId, std::size_t> waiting;  // the wake-up that each thread has yet to follow
  replay.watch = [&](const Happening& now) {
    for (const Effects::Touch& touch : now.effects.touches) {
      const auto woken = waiting.find(touch.lane);
      if (woken == waiting.end() || touch.edge != Edge::opens) continue;
      if (touch.name == kRunning) wakeups.list[woken->second].runs_at = now.time;
      waiting.erase(woken);
    }
    const Effects& effects = now.effects;
    if (now.time > to) return !waiting.empty();
    if (effects.woken == kNowhere || (effects.woken != thread && effects.waker != thread)) {
      return true;
    }
    if (wakeups.list.size() == kMostWakeups) {
      wakeups.is_truncated = true;
      return !waiting.empty();
    }
    waiting[survey.layout.tracks[effects.woken].lane(LaneKind::state)] = wakeups.list.size();
    wakeups.list.push_back({now.time, effects.waker, effects.woken});
    return true;
  };
  replay.run(survey, progress);
  return wakeups;
}

std::optional<Hit> search(const Builder& builder, const Filter& filter, Cursor start, bool forwards,
                          Progress& progress) {
  // In growing steps, so that a near hit is quick whatever the other streams hold.
  Time edge = forwards ? std::max<Time>(start.time, 0) : start.time;
  for (std::size_t step = 1; edge >= 0 && !progress.cancelled; step *= 2) {
    Selection range;
    const Survey* survey = nullptr;
    {
      const Builder::Lease lease = builder.lease_past(edge, progress);
      const std::vector<Segment>& segments = lease->summary.segments();
      const std::size_t at = lease->summary.segment_at(edge);
      if (segments.empty() || (forwards && at == segments.size())) break;
      const std::size_t end = std::min(at + (forwards ? step : 1), segments.size());
      const std::size_t first = forwards ? at : end - std::min(end, step);
      range = lease->selection_of(first, end);
      edge = forwards ? segments[end - 1].end : segments[first].begin - 1;
      step = std::min(step, segments.size());
      survey = &*lease;
    }
    // This uses only the survey's constants, so the builder may go on meanwhile.
    const auto candidate = search_range(*survey, range, filter, start, forwards, progress);
    if (candidate) return locate(*builder.lease(), *candidate, progress);
  }
  return std::nullopt;
}

}  // namespace weft::view
