#pragma once

#include "base/json_writer.h"
#include "view/builder.h"
#include "view/http.h"

// Each of these writes the members of one route's object, or throws.
namespace weft::view {

struct Question {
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
void answer_wakeups(const Question& question);
void answer_search(const Question& question);
void answer_spans(const Question& question);
void answer_histogram(const Question& question);
void answer_span(const Question& question);
void answer_why(const Question& question);

// What they share.
std::string_view name_of(LaneKind kind);
std::string title_of(const Track& thread);
TrackId track_named_by(const Request& request, const Layout& layout);
TrackId machine_of(const Layout& layout, TrackId track);

}  // namespace weft::view
