#include "view/search.h"

#include "model/span_reader.h"
#include "output/printer.h"

namespace weft::view {
namespace {

// A hit, with what tells its event from others at that time.
struct Candidate {
  Cursor cursor;
  const Stream* stream;
  std::int32_t tid;
  std::string anonymous;
  std::string event;
};

// Shows `visit` each chunk's matches within `range`, by their places in it, until it returns false.
template <class Visit>
void read_matches(const Survey& survey, Selection range, const Selection& wanted,
                  Progress& progress, Visit visit) {
  range.filters = wanted.filters;
  range.verdicts = wanted.verdicts;
  Reader reader(survey.timeline, range,
                authors_for(survey.timeline, {.format = OutputFormat::json}), progress);
  Sieve shown(survey.timeline, survey.selection);
  FlatMap<bool> is_named;  // a Reader also gives losses, and the stacks of what passes
  std::vector<std::size_t> places;
  for (Chunk chunk; reader.read(chunk); places.clear()) {
    for (std::size_t index = 0; index < chunk.events.size(); ++index) {
      const Event& event = chunk.events[index];
      const auto names = [&] {
        return event.type->kind != Kind::lost && event.type->kind != Kind::end &&
               wanted.filters[0].selects(event.type->name);
      };
      if (is_named.get(event.type, names) && shown.passes(event, chunk.authors[index]))
        places.push_back(index);
    }
    if (!visit(chunk, places)) return;
  }
}

std::optional<Candidate> search_range(const Survey& survey, const Selection& range,
                                      const Selection& wanted, Cursor start, bool forwards,
                                      Progress& progress) {
  std::optional<Candidate> best;
  Cursor cursor{-1};
  read_matches(survey, range, wanted, progress, [&](const Chunk& chunk, const auto& places) {
    std::optional<std::pair<std::size_t, Cursor>> taken;
    bool is_over = false;
    for (auto place = places.begin(); place != places.end() && !is_over; ++place) {
      const Time time = survey.time_of(chunk.events[*place].ts);
      cursor = {time, time == cursor.time ? cursor.rank + 1 : 0};
      is_over = forwards ? cursor > start : cursor >= start;
      if (is_over == forwards) taken = {*place, cursor};
    }
    if (taken) {
      const Event& event = chunk.events[taken->first];
      best = {taken->second, &event.stream(), event.tid, json_of(survey.timeline, event, {}),
              json_of(survey.timeline, event, *chunk.authors[taken->first])};
    }
    return !is_over;
  });
  return best;
}

Hit locate(const Survey& survey, const Candidate& candidate, Progress& progress) {
  const auto is_it = [&](const Event& event) {
    return &event.stream() == candidate.stream && event.tid == candidate.tid &&
           json_of(survey.timeline, event, {}) == candidate.anonymous;
  };
  return {candidate.cursor, candidate.event,
          find_event(survey, candidate.cursor.time, is_it, progress)};
}

}  // namespace

std::optional<std::uint64_t> Matches::ordinal_of(Cursor cursor) const {
  const auto [first, last] = std::equal_range(times.begin(), times.end(), cursor.time);
  if (cursor.rank >= last - first) return std::nullopt;
  return first - times.begin() + cursor.rank + 1;
}

Selection prepare_search(const Timeline& timeline, const std::string& filter, Problems& problems,
                         Progress& progress) {
  Selection wanted{.filters = {parse_filter(filter)}};
  const bool judges_spans = wanted.find_span_filters(timeline, true);
  wanted.check(timeline, problems);
  if (judges_spans) wanted.verdicts = judge_spans(timeline, wanted, progress);
  return wanted;
}

std::optional<Hit> search(const Builder& builder, const Selection& wanted, Cursor start,
                          bool forwards, Progress& progress) {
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
    const auto candidate = search_range(*survey, range, wanted, start, forwards, progress);
    if (candidate) return locate(*builder.lease(), *candidate, progress);
  }
  return std::nullopt;
}

Matches count_matches(const Survey& survey, const Selection& wanted, Progress& progress) {
  constexpr std::size_t kMostTimes = 1 << 20;
  Matches matches;
  read_matches(survey, survey.selection, wanted, progress,
               [&](const Chunk& chunk, const auto& places) {
                 matches.count += places.size();
                 if (matches.times.size() >= kMostTimes) return true;
                 for (const std::size_t place : places)
                   matches.times.push_back(survey.time_of(chunk.events[place].ts));
                 return true;
               });
  // A stream's times may run backwards.
  std::ranges::sort(matches.times);
  return matches;
}

}  // namespace weft::view
