#pragma once

#include "base/json_writer.h"
#include "view/editions.h"
#include "view/http.h"

// Each of these writes the members of one route's object, or throws.
namespace weft::view {

struct Question {
  Edition& edition;
  const Builder& builder;
  const Request& request;
  Progress& progress;
  JsonWriter& out;
};

void answer_tracks(const Question& question);
void answer_sync(const Question& question);

void answer_window(const Question& question);
void answer_density(const Question& question);

void answer_item(const Question& question);
void answer_neighbour(const Question& question);
void answer_loss(const Question& question);
void answer_span(const Question& question);
void answer_span_around(const Question& question);
void answer_wakeups(const Question& question);

void answer_search(const Question& question);
void answer_matches(const Question& question);

void answer_spans(const Question& question);
void answer_worst(const Question& question);
void answer_histogram(const Question& question);
void answer_fields(const Question& question);
void answer_groups(const Question& question);
void answer_group_slowest(const Question& question);

void answer_why(const Question& question);

void answer_tail(const Question& question);
void answer_region(const Question& question);
void answer_changes(const Question& question);
void answer_flame(const Question& question);
void answer_region_flame(const Question& question);

// What they share.
inline constexpr std::string_view kStackLane = "stack";  // the page's name for a StackChart's rows
std::string_view name_of(LaneKind kind);
std::string title_of(const Track& thread);
TrackId track_named_by(const Request& request, const Layout& layout);
TrackId machine_of(const Layout& layout, TrackId track);
// Null if no span has the request's `name`.
const SpanTable::Row* span_named_by(const Request& request, const SpanTable& table);
const SpanTable::Row& known_span_named_by(const Request& request, const SpanTable& table);
// The span of the request's `name`, `begin`, `duration` and perhaps `track`, once the summary has
// it.
std::pair<Builder::Lease, std::optional<Found>> find_named_span(const Question& question);
// As the member "item".
void write_found(const Survey& survey, const std::optional<Found>& found, JsonWriter& out);
// As the members that find_named_span() takes.
void write_place(const Survey& survey, const SpanPlace& span, JsonWriter& out);

}  // namespace weft::view
