#include <cstdlib>

#include "base/numbers.h"
#include "base/process.h"
#include "capture/command/signals.h"
#include "cli/reading.h"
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
    add_selection_options();
  }

 private:
  void set_port(std::string_view text) {
    const auto port = whole_number<std::uint16_t>(text);
    if (!port) fail_usage("\"{}\" is not a port\nGive a number up to 65535.", text);
    port_ = *port;
  }

  void note_problem(const std::string& message) override { log_.add(message); }

  bool read(const Reading& reading) override {
    // Its thread would take the signals.
    reading.console.hide_progress();
    const Signals signals;
    const view::Builder builder(reading.timeline, reading.selection);
    view::Server server(port_);
    reading.console.write(server.address() + "\n");

    std::unique_ptr<Process> browser;
    if (reading.console.is_terminal()) {
      if (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) {
        browser = open_browser(server.make_ticket());
      }
      reading.console.tell(advice(server.port(), browser != nullptr));
    }
    server.run(view::Routes(builder, reading.problems, log_), signals.fd(), [&] {
      const std::optional<Signals::Received> signal = signals.next();
      if (browser) browser->wait_for({});
      return signal && signal->number != SIGCHLD && signal->number != SIGUSR1;
    });
    const view::Builder::Lease model = builder.lease();
    if (!model->error.empty()) fail("{}", model->error);
    return model->gaps != 0;
  }

  static std::string advice(std::uint16_t port, bool has_browser) {
    if (has_browser) return "opening that address in your browser; Ctrl-C ends this";
    return fmt::format(
        "open that address in a browser; Ctrl-C ends this\n"
        "On another machine, first run `ssh -N -L {0}:127.0.0.1:{0} THIS_HOST` there.",
        port);
  }

  std::uint16_t port_ = 0;
  view::ProblemLog log_;
};

const Registration<ViewCommand> view_command("view", 25);

}  // namespace
}  // namespace weft::cli
