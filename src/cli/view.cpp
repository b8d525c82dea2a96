#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>

#include "capture/signals.h"
#include "cli/reading.h"
#include "view/routes.h"
#include "view/server.h"

namespace weft::cli {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

// In a session of its own, so that the Ctrl-C that ends weft leaves the browser open. Returns its
// pid, or 0.
pid_t open_browser(std::string address) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    ::posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  const sigset_t none{};
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  std::string program = "xdg-open";
  const std::array<char*, 3> words = {program.data(), address.data(), nullptr};
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, words[0], &files, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  return error == 0 ? pid : 0;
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
    const auto [end, error] = std::from_chars(text.begin(), text.end(), port_);
    if (error != std::errc() || end != text.end()) {
      fail_usage("\"{}\" is not a port\nGive a number up to 65535.", text);
    }
  }

  void note_problem(const std::string& message) override { log_.add(message); }

  bool read(const Reading& reading) override {
    // Its thread would take the signals.
    reading.console.hide_progress();
    const Signals signals;
    const view::Builder builder(reading.timeline, reading.selection);
    view::Server server(port_);
    reading.console.write(server.address() + "\n");

    pid_t browser = 0;
    if (reading.console.is_terminal()) {
      if (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) {
        browser = open_browser(server.make_ticket());
      }
      reading.console.tell(advice(server.port(), browser != 0));
    }
    server.run(view::Routes(builder, reading.problems, log_), signals.fd(), [&] {
      const std::optional<Signals::Received> signal = signals.next();
      if (browser != 0 && ::waitpid(browser, nullptr, WNOHANG) != 0) browser = 0;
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

const Registration<ViewCommand> registration("view", 23);

}  // namespace
}  // namespace weft::cli
