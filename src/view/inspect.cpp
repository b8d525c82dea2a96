#include "view/inspect.h"

#include "model/gaps.h"
#include "output/printer.h"

namespace weft::view {
namespace {

using Edge = Effects::Edge;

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

void add_event(const Survey& survey, const Happening& now, Found& found) {
  if (found.events.empty()) found.thread = now.effects.thread;
  found.end_thread = now.effects.thread;
  found.events.push_back(json_of(survey.timeline, now.event, now.author));
}

// The span that an event began, or ended as a whole.
std::optional<Span> span_of(const Happening& now) {
  const Effects& effects = now.effects;
  if (effects.begun) return effects.begun;
  const auto whole = std::ranges::find(effects.ended, Span::Extent::whole, &Span::extent);
  return whole != effects.ended.end() ? std::optional(*whole) : std::nullopt;
}

// Slots differ from one reading to another.
bool is_same_span(const Span& a, const Span& b) {
  return a.begin == b.begin && a.name == b.name && a.part == b.part && a.tid == b.tid &&
         a.has_id == b.has_id && (a.has_id ? a.id == b.id : a.depth == b.depth);
}

// Returns the span of its first event.
std::optional<Span> add_events(const Survey& survey, Found& found, Progress& progress) {
  constexpr std::size_t kMostMarks = 16;
  const Item& item = found.item;
  const LaneKind kind = survey.layout.lanes[found.lane].kind;
  std::optional<Span> span;
  const auto add = [&](Time time, Edge edge) {
    visit_time(survey, time, {&found.lane, 1}, progress, [&](const Happening& now) {
      for (const Effects::Touch& touch : now.effects.touches) {
        if (touch.lane != found.lane || touch.edge != edge) continue;
        if (edge != Edge::whole && (touch.begin != item.begin || touch.name != item.name)) continue;
        if (found.events.empty()) span = span_of(now);
        add_event(survey, now, found);
        return kind == LaneKind::marks && found.events.size() < kMostMarks;
      }
      return true;
    });
  };
  const bool has_one_time = kind == LaneKind::marks || kind == LaneKind::losses;
  add(item.begin, has_one_time ? Edge::whole : Edge::opens);
  if (!has_one_time && kind != LaneKind::counter && !item.unfinished) add(item.end, Edge::closes);
  return span;
}

void add_place(const Survey& survey, const Span& span, Found& found) {
  const SpanTable::Row& row = survey.spans.rows[span.name];
  if (!found.item.unfinished) {
    found.span = row.place_of({span.begin, found.item.duration(), span.part, span.tid});
  } else if (const SpanTable::Instance* open = row.find_open(span)) {
    found.span = row.place_of(*open, true);
  }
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

// A span's begin, as it is read again.
struct Begun {
  Span span;
  Effects::Touch touch;
  Found found;
};

std::vector<Begun> begun_at(const Survey& survey, Time time, Progress& progress) {
  std::vector<Begun> all;
  visit_time(survey, time, {}, progress, [&](const Happening& now) {
    if (!now.effects.begun || now.effects.touches.empty()) return true;
    add_event(survey, now,
              all.emplace_back(Begun{*now.effects.begun, now.effects.touches.back()}).found);
    return true;
  });
  return all;
}

// The summary has no end for a span without a row. It is looked for at `end`, or else in as much
// of the trace as a patient user waits for.
Found follow_rowless(const Survey& survey, const Begun& begun, std::optional<Time> end,
                     Progress& progress) {
  Found found = begun.found;
  found.lane = begun.touch.lane;
  found.item = {begun.touch.begin, begun.touch.begin, 1, begun.touch.name, true};
  add_place(survey, begun.span, found);
  if (found.span) {
    found.item.end = survey.time_of(found.span->end);
    return found;
  }
  const std::vector<Segment>& segments = survey.summary.segments();
  const Time from = end.value_or(found.item.begin);
  Replay replay{
      .first = survey.summary.segment_at(from), .lanes = {&found.lane, 1}, .watch_from = from};
  if (replay.first == segments.size()) return found;
  replay.end = replay.first;
  for (std::uint64_t events = 0;
       replay.end < segments.size() && events < survey.limits.patient_reading;)
    events += segments[replay.end++].events;
  replay.watch = [&](const Happening& now) {
    if (end && now.time > *end) return false;
    found.item.end = now.time;
    const auto ended = std::ranges::find_if(
        now.effects.ended, [&](const Span& span) { return is_same_span(span, begun.span); });
    if (ended == now.effects.ended.end()) return true;
    if (ended->extent != Span::Extent::whole) return false;
    found.item.unfinished = false;
    add_event(survey, now, found);
    add_place(survey, begun.span, found);
    return false;
  };
  replay.run(survey, progress);
  return found;
}

std::optional<Found> whole_of(const Survey& survey, const Begun& begun, std::optional<Time> end,
                              Progress& progress) {
  if (begun.touch.edge != Edge::opens) return follow_rowless(survey, begun, end, progress);
  std::optional<Found> found = find_touched(survey, begun.touch, begun.touch.begin, progress);
  if (!found) return found;
  add_events(survey, *found, progress);
  add_place(survey, begun.span, *found);
  return found;
}

// `seen_at` is the time of one of its ends.
std::optional<Found> whole_of(const Survey& survey, const Span& span, Time seen_at,
                              Progress& progress) {
  const std::optional<Time> end =
      span.extent == Span::Extent::whole ? std::optional(seen_at) : std::nullopt;
  for (const Begun& begun :
       begun_at(survey, end ? survey.time_of(span.begin) : seen_at, progress)) {
    if (is_same_span(begun.span, span)) return whole_of(survey, begun, end, progress);
  }
  return std::nullopt;
}

Found with_events(const Survey& survey, Found found, Progress& progress) {
  const std::optional<Span> span = add_events(survey, found, progress);
  if (span && survey.layout.lanes[found.lane].kind == LaneKind::spans)
    add_place(survey, *span, found);
  return found;
}

}  // namespace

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
  if (survey.layout.lanes[found->lane].kind != LaneKind::marks)
    return with_events(survey, *found, progress);
  const std::optional<Span> span = add_events(survey, *found, progress);
  if (!span || found->events.size() != 1) return found;
  return whole_of(survey, *span, found->item.begin, progress).value_or(*found);
}

std::optional<Found> find_neighbour(const Survey& survey, LaneId lane, Time time, bool forwards,
                                    Progress& progress) {
  const std::vector<Segment>& segments = survey.summary.segments();
  std::size_t at = survey.summary.segment_at(std::clamp<Time>(time, 0, survey.known_until()));
  for (; at < segments.size() && !progress.cancelled; forwards ? ++at : --at) {
    Window window{std::max(segments[at].begin, forwards ? time + 1 : 0),
                  std::min(segments[at].end - 1, forwards ? kLatest : time - 1)};
    if (window.from > window.to) continue;
    // The summary says whether the segment is worth reading.
    window.draw(survey, {&lane, 1}, progress);
    if (std::ranges::any_of(window.drawings[0].items, [](const Item& it) { return it.count != 1; }))
      window = draw_exactly(survey, lane, window.from, window.to, progress);
    std::vector<Item>& items = window.drawings[0].items;
    std::erase_if(items, [&](const Item& item) { return forwards && item.begin <= time; });
    if (!items.empty())
      return with_events(survey, {lane, forwards ? items.front() : items.back()}, progress);
  }
  return std::nullopt;
}

std::optional<Found> find_event(const Survey& survey, Time time,
                                const std::function<bool(const Event&)>& is_it,
                                Progress& progress) {
  std::optional<Effects::Touch> touch;
  std::optional<Span> span;
  visit_time(survey, time, {}, progress, [&](const Happening& now) {
    if (!is_it(now.event)) return true;
    if (!now.effects.touches.empty()) touch = now.effects.touches.back();
    span = span_of(now);
    return false;
  });
  if (span) return whole_of(survey, *span, time, progress);
  const auto found = touch ? find_touched(survey, *touch, time, progress) : std::nullopt;
  return found ? with_events(survey, *found, progress) : found;
}

std::optional<Found> find_span(const Survey& survey, std::string_view name, Time begin,
                               Time duration, TrackId track, Progress& progress) {
  for (const Begun& begun : begun_at(survey, begin, progress)) {
    if (survey.layout.names[begun.touch.name] != name ||
        (track != kNowhere && track != begun.found.thread &&
         track != survey.layout.lanes[begun.touch.lane].track))
      continue;
    std::optional<Found> found = whole_of(survey, begun, begin + duration, progress);
    if (found && found->span && found->span->end - found->span->begin == duration) return found;
  }
  return std::nullopt;
}

std::optional<Found> find_span_around(const Survey& survey, std::string_view name, Time time,
                                      TrackId thread, Progress& progress) {
  const Track& track = survey.layout.tracks[thread];
  for (std::size_t row = 0; row < track.rows(LaneKind::spans); ++row) {
    const LaneId lane = track.lane(LaneKind::spans, row);
    if (lane == kNowhere) continue;
    const Window window = draw_exactly(survey, lane, time, time, progress);
    for (const Item& item : window.drawings[0].items) {
      if (survey.layout.names[item.name] == name)
        return with_events(survey, {lane, item}, progress);
    }
  }
  return std::nullopt;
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

}  // namespace weft::view
