// The routes that find one item.

#include "render/profile.h"
#include "view/answers.h"

namespace weft::view {
namespace {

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

// `gap` is a loss's place in the GapList, if the caller knows it.
void write_item(const Survey& survey, const Found& found, std::optional<std::size_t> gap,
                JsonWriter& out) {
  const Layout& layout = survey.layout;
  const Lane& lane = layout.lanes[found.lane];
  const Track& track = layout.tracks[lane.track];
  const Item& item = found.item;
  const bool is_unlisted = lane.kind == LaneKind::losses && track.key.number == kNoCpu;
  out.open('{').member("track", is_unlisted ? machine_of(layout, lane.track) : lane.track);
  out.member("lane", name_of(lane.kind)).member("row", lane.row).member("begin", item.begin);
  out.member("duration", found.span ? found.span->end - found.span->begin : item.duration());
  out.member("unfinished", item.unfinished);
  if (found.span) out.member("span", found.span->is_open ? "open" : "whole");
  if (lane.kind == LaneKind::running) {
    out.member("name", title_of(layout.tracks[item.name])).member("thread", item.name);
  } else {
    out.member("name", layout.names[lane.kind == LaneKind::counter ? track.key.name : item.name]);
    const TrackId thread = track.key.kind == TrackKind::thread ? lane.track : found.thread;
    if (thread != kNowhere && lane.kind != LaneKind::irq) out.member("thread", thread);
    if (found.span && found.end_thread != thread) out.member("end_thread", found.end_thread);
  }
  if (lane.kind == LaneKind::losses) {
    const std::vector<GapList::Gap>& all = survey.gap_list.all();
    std::size_t place = gap.value_or(survey.gap_list.place_at(item.begin));
    while (place < all.size() && all[place].lane != found.lane) ++place;
    if (place < all.size()) out.member("gap", place).member("gaps", all.size());
  }
  out.key("events").open('[');
  for (const std::string& event : found.events) out.with_quoted_numbers(event);
  out.close(']').close('}');
}

// A stay of the request's track, if `stay` is one.
void write_stay(const Question& question, const Survey& survey, const StackChart::Stay* stay) {
  JsonWriter& out = question.out.key("item");
  if (stay == nullptr) return void(out.raw("null"));
  const TrackId track = track_named_by(question.request, survey.layout);
  const StackChart::Place& place = survey.stacks.place_of(*stay);
  const auto row = std::min<std::size_t>(question.request.number("row", 0, StackChart::kMostRows),
                                         place.names.size() - 1);
  out.open('{').member("track", track).member("lane", kStackLane).member("row", row);
  out.member("begin", stay->begin).member("duration", stay->end - stay->begin);
  out.member("unfinished", false).member("name", survey.layout.names[place.names[row]]);
  out.member("thread", track).member("state", place.state.empty() ? "running" : place.state);
  out.key("stack").open('[');
  for (auto frame = place.frames.rbegin(); frame != place.frames.rend(); ++frame)
    write_frame(out.open('{'), *frame).close('}');
  out.close(']').key("events").raw("[]").close('}');
}

}  // namespace

void write_found(const Survey& survey, const std::optional<Found>& found, JsonWriter& out) {
  found ? write_item(survey, *found, std::nullopt, out.key("item"))
        : void(out.key("item").raw("null"));
}

std::pair<Builder::Lease, std::optional<Found>> find_named_span(const Question& question) {
  const Request& request = question.request;
  const Time begin = request.number("begin");
  const Time duration = request.number("duration", 0, kLatest);
  // The table may list a span before the summary has it.
  Builder::Lease survey = question.builder.lease_past(begin + duration, question.progress);
  const SpanTable::Row* row = span_named_by(request, survey->spans);
  const TrackId track =
      request.query.contains("track") ? track_named_by(request, survey->layout) : kNowhere;
  std::optional<Found> found;
  if (row != nullptr && begin >= 0)
    found = find_span(*survey, row->name, begin, duration, track, question.progress);
  return {std::move(survey), std::move(found)};
}

void answer_item(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const Time time = request.number("time");
  const Time tolerance = request.number("tolerance", 0, kLatest);
  if (request.text("lane") == kStackLane) {
    const auto stays = survey->stacks.stays_of(track_named_by(request, survey->layout));
    auto stay = std::ranges::upper_bound(stays, time, {}, &StackChart::Stay::end);
    if (stay != stays.begin() && (stay == stays.end() || time - stay[-1].end < stay->begin - time))
      --stay;
    const bool is_near =
        stay != stays.end() && std::max(stay->begin - time, time - stay->end) <= tolerance;
    return write_stay(question, *survey, is_near ? &*stay : nullptr);
  }
  const std::vector<LaneId> lanes = lanes_named_by(request, survey->layout);
  write_found(*survey, find_item(*survey, lanes, time, tolerance, question.progress), question.out);
}

void answer_neighbour(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const Time time = request.number("time");
  const bool forwards = request.goes_forwards();
  if (request.text("lane") == kStackLane) {
    const auto stays = survey->stacks.stays_of(track_named_by(request, survey->layout));
    const auto next =
        std::ranges::lower_bound(stays, forwards ? time + 1 : time, {}, &StackChart::Stay::begin);
    const bool has_one = next != (forwards ? stays.end() : stays.begin());
    return write_stay(question, *survey, has_one ? &next[forwards ? 0 : -1] : nullptr);
  }
  if (request.text("lane") == name_of(LaneKind::losses)) fail_usage("losses are found by api/loss");
  const LaneId lane = lanes_named_by(request, survey->layout)[0];
  write_found(*survey, find_neighbour(*survey, lane, time, forwards, question.progress),
              question.out);
}

// The loss with the number `gap`, or else the nearest to `time` in `direction`. It goes round at
// both ends.
void answer_loss(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const std::vector<GapList::Gap>& all = survey->gap_list.all();
  const auto count = static_cast<std::int64_t>(survey->gap_list.place_at(survey->summary.end()));
  const int back = request.query.contains("direction") && !request.goes_forwards() ? 1 : 0;
  const std::int64_t wanted =
      request.query.contains("gap")
          ? request.number("gap")
          : static_cast<std::int64_t>(survey->gap_list.place_at(request.number("time"))) - back;
  if (count == 0) return write_found(*survey, std::nullopt, question.out);
  const std::size_t place = wanted >= count ? 0 : wanted < 0 ? count - 1 : wanted;
  const auto found =
      find_item(*survey, {&all[place].lane, 1}, all[place].begin, 0, question.progress);
  if (!found) return write_found(*survey, found, question.out);
  write_item(*survey, *found, place, question.out.key("item"));
}

void answer_span(const Question& question) {
  const auto [survey, found] = find_named_span(question);
  write_found(*survey, found, question.out);
}

void answer_span_around(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const std::string& name = known_span_named_by(request, survey->spans).name;
  write_found(*survey,
              find_span_around(*survey, name, request.number("time"),
                               track_named_by(request, survey->layout), question.progress),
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

}  // namespace weft::view
