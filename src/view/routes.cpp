#include "view/routes.h"

#include <algorithm>
#include <array>

#include "output/table.h"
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

}  // namespace

void ProblemLog::add(const std::string& message) {
  const std::lock_guard lock(mutex_);
  messages_.push_back(message);
}

std::vector<std::string> ProblemLog::messages() const {
  const std::lock_guard lock(mutex_);
  return messages_;
}

void Routes::write_status(JsonWriter& out) const {
  const Builder::Lease survey = builder_.lease();
  const std::string title =
      joined(survey->timeline.inputs, ", ", [](const Input& input) { return input.name; });
  out.member("title", title).member("origin", std::to_string(survey->origin));
  out.member("end", survey->end)
      .member("built", survey->summary.end())
      .member("done", survey->done);
  out.member("progress", survey->done ? 1.0 : builder_.progress());
  out.member("events", survey->events).member("lost", survey->lost).member("gaps", survey->gaps);
  const Selection& selection = survey->selection;
  if (picks_events(selection) || selection.from != INT64_MIN || selection.to != INT64_MAX)
    out.member("has_selection", true);
  out.member("in_nanoseconds", in_nanoseconds(survey->timeline));
  out.member("tracks_version", survey->layout.version).member("damaged", problems_.saw_damage());
  if (!survey->error.empty()) out.member("error", survey->error);
  out.key("problems").open('[');
  std::vector<std::string> messages = log_.messages();
  if (survey->end > kLatestExact) {
    messages.emplace_back(
        "the events span more than 104 days, and later ones are not drawn at their exact "
        "times\nView one trace at a time, or choose a part with --from and --to.");
  }
  for (const std::string& text : messages) out.open('{').member("text", text).close('}');
  out.close(']');
}

Response Routes::operator()(const Request& request, Progress& progress) const {
  JsonWriter out;
  out.open('{');
  const auto* const route = std::find_if(
      kRoutes.begin(), kRoutes.end(), [&](const Route& one) { return one.path == request.path; });
  if (route != kRoutes.end()) {
    const PageTrimmer::Reading reading(builder_.trimmer());
    route->answer({builder_, request, progress, out});
  } else if (request.path == "api/status") {
    write_status(out);
  } else {
    return serve_file(request.path);
  }
  return {.body = out.close('}').text()};
}

}  // namespace weft::view
