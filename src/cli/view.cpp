#include <cstdlib>

#include "base/numbers.h"
#include "base/path.h"
#include "base/process.h"
#include "capture/command/signals.h"
#include "cli/reading.h"
#include "timeline/helper_events.h"
#include "view/routes.h"
#include "view/server.h"

namespace weft::cli {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

// In a session of its own, so that the Ctrl-C that ends weft leaves the browser open. Null if there
// is none to open.
std::unique_ptr<Process> open_browser(const std::string& address) try {
  constexpr int kNull = ProcessOptions::kDevNull;
  return std::make_unique<Process>(
      std::vector<std::string>{"xdg-open", address},
      ProcessOptions{kNull, kNull, kNull, ProcessOptions::Apart::own_session});
} catch (const SystemError&) {
  return nullptr;
}

class ViewCommand final : public ReadingCommand {
 public:
  ViewCommand() {
    summary = "Show the timeline in a browser, however large the trace";
    example = "weft view trace.weft";
    options.push_back({"--port", "PORT", "Listen on this port of 127.0.0.1. Default: a free one",
                       [this](const std::string& text) { set_port(text); }});
    options.push_back({"--before", "TRACE", "Also show what has changed since this earlier trace",
                       [this](const std::string& path) { before_ = path; }});
    add_selection_options();
  }

 private:
  void set_port(std::string_view text) {
    const auto port = whole_number<std::uint16_t>(text);
    if (!port) fail_usage("\"{}\" is not a port\nGive a number up to 65535.", text);
    port_ = *port;
  }

  void note_problem(const std::string& message) override { log_.add(message); }

  // Filters and hooks are checked against all the spans. Without any, finding the turns can wait.
  Reads reads() const override {
    return selection_.filters.empty() && hooks_.empty() ? Reads::as_stored : Reads::spans;
  }

  // A directory must be opened anew to be safe from a later recording.
  static bool has_directory(const Timeline& timeline) {
    return std::ranges::any_of(timeline.inputs, is_directory, &Input::path);
  }

  bool chooses_spans_itself(const Timeline& timeline) const override {
    return reads() == Reads::spans && has_directory(timeline);
  }

  view::Recipe make_recipe(const Reading& reading, std::vector<Input> inputs, Problems& problems) {
    try {
      if (!scratch_ && std::ranges::any_of(inputs, is_directory, &Input::path)) scratch_.emplace();
    } catch (const Error& error) {
      reading.console.tell(
          fmt::format("{}\nSo do not replace the trace while you view it.", error.what()));
    }
    return {std::move(inputs),
            reading.selection,
            hooks_,
            scratch_ ? scratch_->path() : "",
            &problems,
            [this](std::string text) { return unpacker_.as_typed(std::move(text)); }};
  }

  // Null if the traces can be opened while the page is served.
  std::shared_ptr<const view::Opened> open_at_once(const Reading& reading,
                                                   const view::Recipe& recipe) {
    const Timeline& timeline = reading.timeline;
    if (chooses_spans_itself(timeline)) {
      auto opened = std::make_shared<view::Opened>(recipe);
      opened->choose_spans(view::Opened::Spans::all_checked, reading.progress);
      return opened;
    }
    const bool is_chosen = reads() == Reads::spans;
    const auto has_helper_events = [](const Part& part) {
      return std::ranges::any_of(part.trace->types(),
                                 [](const EventType* type) { return is_helpers(*type); });
    };
    if (has_directory(timeline) ||
        (!is_chosen && std::ranges::any_of(timeline.parts, has_helper_events)))
      return nullptr;
    return std::make_shared<view::Opened>(recipe, timeline, log_, is_chosen, lost_spans_);
  }

  bool read(const Reading& reading) override {
    view::Recipe recipe = make_recipe(reading, reading.timeline.inputs, reading.problems);
    recipe.known = {log_.messages(), reading.problems.saw_damage()};
    std::shared_ptr<const view::Opened> at_hand = open_at_once(reading, recipe);

    // Damage in the earlier trace is none in the one that is shown.
    Problems earlier_problems([&](const std::string& found) { reading.problems.warn(found); });
    std::optional<view::Recipe> earlier;
    if (before_) {
      const Input input{.path = unpacker_.locate(*before_, earlier_problems),
                        .name = std::string(last_component(without_final_slashes(*before_)))};
      earlier = make_recipe(reading, {input}, earlier_problems);
    }

    // Its thread would take the signals.
    reading.console.hide_progress();
    const Signals signals;
    view::Editions editions(std::move(recipe), std::move(at_hand), std::move(earlier));
    view::Server server(port_);
    reading.console.write(server.address() + "\n");

    std::unique_ptr<Process> browser;
    if (reading.console.is_terminal()) {
      if (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) {
        browser = open_browser(server.make_ticket());
      }
      reading.console.tell(advice(server.port(), browser != nullptr));
    }
    server.run(std::bind_front(view::route, std::ref(editions)), signals.fd(), [&] {
      const std::optional<Signals::Received> signal = signals.next();
      if (browser) browser->wait_for({});
      if (!signal || signal->number == SIGCHLD || signal->number == SIGUSR1) return false;
      editions.cancel();
      return true;
    });
    if (earlier_problems.saw_damage())
      reading.problems.damaged("the trace given with --before is damaged or unfinished");
    const std::shared_ptr<view::Edition> last = editions.current();
    const view::Builder::Lease survey = last->builder.lease();
    if (!survey->error.empty()) fail("{}", last->opened->snapshot().as_given(survey->error));
    return survey->gaps != 0 || last->opened->has_lost_spans();
  }

  static std::string advice(std::uint16_t port, bool has_browser) {
    if (has_browser) return "opening that address in your browser; Ctrl-C ends this";
    return fmt::format(
        "open that address in a browser; Ctrl-C ends this\n"
        "On another machine, first run `ssh -N -L {0}:127.0.0.1:{0} THIS_HOST` there.",
        port);
  }

  std::uint16_t port_ = 0;
  std::optional<std::string> before_;
  std::optional<archive::Scratch> scratch_;
  view::ProblemLog log_;
};

const Registration<ViewCommand> view_command("view", 25);

}  // namespace
}  // namespace weft::cli
