#include "view/routes.h"

#include <algorithm>
#include <array>

#include "timeline/picking.h"
#include "view/answers.h"
#include "view/page_files.h"

namespace weft::view {
namespace {

struct Route {
  std::string_view path;
  void (*answer)(const Question&);
};
constexpr std::array kRoutes = {
    Route{"api/tracks", answer_tracks},
    Route{"api/window", answer_window},
    Route{"api/item", answer_item},
    Route{"api/wakeups", answer_wakeups},
    Route{"api/search", answer_search},
    Route{"api/spans", answer_spans},
    Route{"api/histogram", answer_histogram},
    Route{"api/span", answer_span},
    Route{"api/why", answer_why},
    Route{"api/sync", answer_sync},
    Route{"api/density", answer_density},
    Route{"api/neighbour", answer_neighbour},
    Route{"api/loss", answer_loss},
    Route{"api/span_around", answer_span_around},
    Route{"api/matches", answer_matches},
    Route{"api/worst", answer_worst},
    Route{"api/fields", answer_fields},
    Route{"api/groups", answer_groups},
    Route{"api/group_slowest", answer_group_slowest},
    Route{"api/tail", answer_tail},
    Route{"api/region", answer_region},
    Route{"api/changes", answer_changes},
    Route{"api/flame", answer_flame},
    Route{"api/region_flame", answer_region_flame},
};

std::string_view type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/javascript; charset=utf-8";
}

Response serve_file(std::string_view path) {
  const std::string_view name = path.empty() ? "index.html" : path;
  for (const PageFile& file : page_files()) {
    if (file.name == name) return {.type = type_of(name), .body = std::string(file.content)};
  }
  throw Refusal(Status::not_found, "there is nothing at this address");
}

void write_status(const Edition& edition, JsonWriter& out) {
  constexpr std::array kStandings = {"same", "replaced", "overwritten"};
  const Opened& opened = *edition.opened;
  const Builder::Lease survey = edition.builder.lease();
  out.member("title", opened.title()).member("origin", std::to_string(survey->origin));
  out.member("edition", edition.number).member("draft", edition.is_draft);
  out.member("files", kStandings.at(static_cast<std::size_t>(opened.snapshot().standing())));
  if (edition.before.valid()) out.member("before", edition.before_title);
  out.member("end", survey->end).member("built", survey->summary.end());
  out.member("done", survey->done && !edition.is_draft);
  out.member("progress", survey->done ? 1.0 : edition.builder.progress());
  out.member("uncounted_gaps", survey->uncounted_gaps);
  out.member("events", survey->events).member("lost", survey->lost).member("gaps", survey->gaps);
  const Selection& selection = survey->selection;
  if (picks_events(selection) || selection.from != INT64_MIN || selection.to != INT64_MAX)
    out.member("has_selection", true);
  out.member("in_nanoseconds", in_nanoseconds(survey->timeline));
  out.member("tracks_version", survey->layout.version).member("damaged", opened.is_damaged());
  if (!survey->error.empty()) out.member("error", opened.snapshot().as_given(survey->error));
  out.key("problems").open('[');
  std::vector<std::string> messages = opened.problems();
  if (!edition.failure.empty() && std::ranges::count(messages, edition.failure) == 0)
    messages.push_back(edition.failure);
  if (survey->end > kLatestExact) {
    messages.emplace_back(
        "the events span more than 104 days, and later ones are not drawn at their exact "
        "times\nView one trace at a time, or choose a part with --from and --to.");
  }
  for (const std::string& text : messages) out.open('{').member("text", text).close('}');
  out.close(']');
}

void check_edition(const Edition& edition, const Request& request) {
  if (request.query.contains("edition") && request.number("edition") != edition.number)
    throw Refusal(Status::conflict, "the traces have been opened anew");
  if (edition.opened->snapshot().standing() == Snapshot::Standing::overwritten)
    throw Refusal(Status::conflict, edition.opened->title() + " was overwritten");
}

}  // namespace

Response route(Editions& editions, const Request& request, Progress& progress) {
  if (request.path == "api/reopen") editions.reopen();
  const auto* const found = std::ranges::find(kRoutes, request.path, &Route::path);
  if (found == kRoutes.end() && request.path != "api/status" && request.path != "api/reopen")
    return serve_file(request.path);
  const std::shared_ptr<Edition> edition = editions.current();
  JsonWriter out;
  out.open('{');
  if (found != kRoutes.end()) {
    check_edition(*edition, request);
    const PageTrimmer::Reading reading(edition->builder.trimmer());
    found->answer({*edition, edition->builder, request, progress, out});
  } else {
    write_status(*edition, out);
  }
  return {.body = out.close('}').text()};
}

}  // namespace weft::view
