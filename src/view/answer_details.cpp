#include <charconv>

#include "base/escape.h"
#include "render/why.h"
#include "view/answers.h"
#include "view/inspect.h"

namespace weft::view {
namespace {

void write_found(const Layout& layout, const std::optional<Found>& found, JsonWriter& out) {
  out.key("item");
  if (!found) {
    out.raw("null");
    return;
  }
  const Lane& lane = layout.lanes[found->lane];
  const Track& track = layout.tracks[lane.track];
  const Item& item = found->item;
  const bool is_unlisted = lane.kind == LaneKind::losses && track.key.number == kNoCpu;
  out.open('{').member("track", is_unlisted ? machine_of(layout, lane.track) : lane.track);
  out.member("lane", name_of(lane.kind)).member("row", lane.row);
  out.member("begin", item.begin).member("duration", item.duration());
  out.member("unfinished", item.unfinished != 0);
  if (lane.kind == LaneKind::running) {
    out.member("name", title_of(layout.tracks[item.name])).member("thread", TrackId{item.name});
  } else {
    out.member("name", layout.names[lane.kind == LaneKind::counter ? track.key.name : item.name]);
    if (track.key.kind == TrackKind::thread) out.member("thread", lane.track);
  }
  out.key("events").open('[');
  for (const std::string& event : found->events) out.with_quoted_numbers(event);
  out.close(']').close('}');
}

std::vector<LaneId> lanes_named_by(const Request& request, const Layout& layout) {
  const TrackId track = track_named_by(request, layout);
  const std::string& kind = request.text("lane");
  const bool is_loss = kind == name_of(LaneKind::losses);
  const std::int64_t row = is_loss ? 0 : request.number("row");
  const TrackKey& key = layout.tracks[track].key;
  std::vector<LaneId> lanes;
  for (LaneId id = 1; id < layout.lanes.size(); ++id) {
    const Lane& lane = layout.lanes[id];
    if (name_of(lane.kind) != kind) continue;
    const bool is_on_machine = layout.tracks[lane.track].key.machine == key.machine;
    if (is_loss ? lane.track == track || (key.kind != TrackKind::cpu && is_on_machine)
                : lane.track == track && lane.row == row) {
      lanes.push_back(id);
    }
  }
  if (lanes.empty() && !is_loss) throw Refusal(Status::not_found, "the track has no such lane");
  return lanes;
}

Cursor cursor_named_by(const Request& request, bool forwards) {
  if (!request.query.contains("cursor")) {
    return {request.number("time"), forwards ? -1 : INT64_MAX};
  }
  const std::string_view text = request.text("cursor");
  Cursor cursor{-1, -1};
  const char* dot = std::from_chars(text.begin(), text.end(), cursor.time).ptr;
  if (dot == text.end() || *dot != '.' ||
      std::from_chars(dot + 1, text.end(), cursor.rank).ptr != text.end() || cursor.time < 0 ||
      cursor.rank < 0) {
    fail_usage("the cursor is not one that a search gave");
  }
  return cursor;
}

// The page has names as JSON gave them, with bad UTF-8 replaced.
const SpanTable::Row* span_named_by(const Request& request, const SpanTable& table) {
  const std::string wanted = json_string(request.text("name"));
  for (const SpanTable::Row& row : table.rows) {
    if (json_string(row.name) == wanted) return &row;
  }
  return nullptr;
}

std::optional<Found> find_named_span(const Question& question, const Survey& survey) {
  const Request& request = question.request;
  const Time begin = request.number("begin");
  const Time duration = request.number("duration");
  const SpanTable::Row* row = span_named_by(request, survey.spans);
  if (row == nullptr || begin < 0) return std::nullopt;
  const TrackId track =
      request.query.contains("track") ? track_named_by(request, survey.layout) : kNowhere;
  return find_span(survey, row->name, begin, duration, track, question.progress);
}

// The table may list a span before the summary has it.
Builder::Lease lease_with_span(const Question& question) {
  const Request& request = question.request;
  return question.builder.lease_past(request.number("begin") + request.number("duration"),
                                     question.progress);
}

}  // namespace

void answer_item(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const std::vector<LaneId> lanes = lanes_named_by(request, survey->layout);
  const Time time = request.number("time");
  const Time tolerance = request.number("tolerance", 0, kLatest);
  write_found(survey->layout, find_item(*survey, lanes, time, tolerance, question.progress),
              question.out);
}

void answer_wakeups(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const Wakeups wakeups =
      find_wakeups(*survey, track_named_by(request, survey->layout), request.number("from"),
                   request.number("to"), question.progress);
  JsonWriter& out = question.out.key("wakeups").open('[');
  for (const Wakeup& wakeup : wakeups.list) {
    out.open('{').member("time", wakeup.time).member("from", wakeup.waker);
    out.member("to", wakeup.woken).member("runs_at", wakeup.runs_at).close('}');
  }
  out.close(']').member("truncated", wakeups.is_truncated);
}

void answer_search(const Question& question) {
  const Request& request = question.request;
  const std::string& direction = request.text("direction");
  const bool forwards = direction == "next";
  if (!forwards && direction != "previous") fail_usage("the direction must be next or previous");
  const Cursor start = cursor_named_by(request, forwards);
  const Selection wanted{.filters = {parse_filter(request.text("filter"))}};

  JsonWriter& out = question.out.key("warnings").open('[');
  Problems problems([&](const std::string& warning) { out.value(warning); });
  const Timeline& timeline = question.builder.lease()->timeline;
  wanted.check(timeline, problems);
  out.close(']').key("hit");

  const auto hit = search(question.builder, wanted.filters[0], start, forwards, question.progress);
  if (!hit) {
    out.raw("null");
    return;
  }
  out.open('{').member("time", hit->cursor.time);
  out.member("cursor", fmt::format("{}.{}", hit->cursor.time, hit->cursor.rank));
  out.key("event").with_quoted_numbers(hit->event);
  write_found(question.builder.lease()->layout, hit->found, out);
  out.close('}');
}

void answer_spans(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  JsonWriter& out = question.out.key("spans").open('[');
  for (const SpanTable::Row& row : survey->spans.rows) {
    if (row.stats.empty()) continue;
    const Histogram& durations = row.stats.durations;
    out.open('{').member("name", row.name).member("count", durations.count());
    out.member("unmatched", row.stats.unmatched).member("total_ns", durations.total());
    out.member("open", row.stats.open);
    if (row.stats.open != 0) out.member("oldest_open_ns", row.stats.oldest_age);
    if (durations.count() != 0) {
      out.member("p50_ns", durations.percentile(50)).member("p90_ns", durations.percentile(90));
      out.member("p99_ns", durations.percentile(99)).member("max_ns", durations.max());
    }
    out.close('}');
  }
  out.close(']');
}

void answer_histogram(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  const SpanTable::Row* row = span_named_by(question.request, survey->spans);
  if (row == nullptr) throw Refusal(Status::not_found, "no span has that name");
  const std::vector<SpanTable::Bucket>& buckets = row->buckets;
  JsonWriter& out = question.out.key("buckets").open('[');
  for (std::size_t index = 0; index < buckets.size(); ++index) {
    const SpanTable::Bucket& bucket = buckets[index];
    if (bucket.count == 0) continue;
    out.open('{').member("from_ns", SpanTable::floor_of(index));
    out.member("to_ns", SpanTable::floor_of(index + 1)).member("count", bucket.count);
    out.key("slowest").open('{').member("begin", survey->time_of(bucket.begin));
    out.member("duration", bucket.duration).close('}').close('}');
  }
  out.close(']');
}

void answer_span(const Question& question) {
  const Builder::Lease survey = lease_with_span(question);
  write_found(survey->layout, find_named_span(question, *survey), question.out);
}

void answer_why(const Question& question) {
  Subject subject;
  const Timeline* timeline = nullptr;
  {
    const Builder::Lease survey = lease_with_span(question);
    const std::optional<Found> span = find_named_span(question, *survey);
    if (!span || span->item.unfinished) {
      question.out.key("why").raw("null");
      return;
    }
    const Time begin = span->item.begin;
    subject = {span->part, span->tid, survey->ts_of(begin),
               survey->ts_of(begin + question.request.number("duration", 0, kLatest)),
               survey->layout.names[span->item.name]};
    timeline = &survey->timeline;
  }
  const Explanation explanation = explain(*timeline, subject, question.progress);
  question.out.key("why").with_quoted_numbers(explanation_as_json(explanation), "ts");
  question.out.member("text", explanation_as_text(explanation));
}

}  // namespace weft::view
