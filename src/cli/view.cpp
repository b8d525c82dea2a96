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

  // A directory must be opened anew to be safe from a later recording, and so must traces that
  // have something to hide.
  bool can_be_read_as_opened(const Timeline& timeline) const {
    const auto has_helper_events = [](const Part& part) {
      return std::ranges::any_of(part.trace->types(),
                                 [](const EventType* type) { return is_helpers(*type); });
    };
    return std::ranges::none_of(timeline.inputs, is_directory, &Input::path) &&
           (reads() == Reads::spans || std::ranges::none_of(timeline.parts, has_helper_events));
  }

  std::unique_ptr<view::Editions> open_editions(const Reading& reading) {
    std::optional<Input> before;
    if (before_) {
      before = {.path = unpacker_.locate(*before_, reading.problems),
                .name = std::string(last_component(without_final_slashes(*before_)))};
    }
    try {
      if (std::ranges::any_of(reading.timeline.inputs, is_directory, &Input::path) ||
          (before && is_directory(before->path)))
        scratch_.emplace();
    } catch (const Error& error) {
      reading.console.tell(
          fmt::format("{}\nSo do not replace the trace while you view it.", error.what()));
    }
    const view::Recipe recipe{
        reading.timeline.inputs,
        reading.selection,
        hooks_,
        scratch_ ? scratch_->path() : "",
        &reading.problems,
        [this](std::string text) { return unpacker_.as_typed(std::move(text)); }};
    std::shared_ptr<const view::Opened> at_hand;
    if (can_be_read_as_opened(reading.timeline))
      at_hand = std::make_shared<view::Opened>(recipe, reading.timeline, log_);
    return std::make_unique<view::Editions>(recipe, std::move(at_hand), before);
  }

  bool read(const Reading& reading) override {
    // Its thread would take the signals.
    reading.console.hide_progress();
    const Signals signals;
    const std::unique_ptr<view::Editions> editions = open_editions(reading);
    view::Server server(port_);
    reading.console.write(server.address() + "\n");

    std::unique_ptr<Process> browser;
    if (reading.console.is_terminal()) {
      if (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) {
        browser = open_browser(server.make_ticket());
      }
      reading.console.tell(advice(server.port(), browser != nullptr));
    }
    server.run(std::bind_front(view::route, std::ref(*editions)), signals.fd(), [&] {
      const std::optional<Signals::Received> signal = signals.next();
      if (browser) browser->wait_for({});
      return signal && signal->number != SIGCHLD && signal->number != SIGUSR1;
    });
    const std::shared_ptr<view::Edition> last = editions->current();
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
