#include "output/console.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace weft {
namespace {

std::string_view environment(const char* name, std::string_view otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

bool is_capable_terminal(int fd) {
  return ::isatty(fd) != 0 && environment("TERM") != "dumb";
}

volatile std::sig_atomic_t running_pager = 0;
volatile std::sig_atomic_t running_pager_input = -1;

// The pager has the terminal until it ends, so the shell must not get it back earlier.
void end_after_pager(int signal) {
  ::close(running_pager_input);
  ::waitpid(running_pager, nullptr, 0);
  ::_exit(128 + signal);
}

void write_to_stderr(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

Console::Console() : is_terminal_(::isatty(STDOUT_FILENO) != 0) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A pipe's usual 64 KiB would stop the writer several times a chunk.
  ::fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 20);
}

Console::~Console() {
  hide_progress();
  if (!pager_) return;
  std::signal(SIGINT, SIG_IGN);
  pager_input_ = Fd();
  pager_->wait();
  for (const std::string& message : held_messages_) tell_user(message);
}

bool Console::wants_colour() const {
  return is_capable_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty();
}

void Console::start_pager() {
  std::string command(trim(environment("PAGER", "less")));
  const std::string program(split(command, ' ')[0]);
  const bool is_assignment = program.find('=') != std::string_view::npos;
  if (!is_capable_terminal(STDOUT_FILENO) || command.empty() || command == "cat" ||
      !(is_assignment || ::access(find_program(program).c_str(), X_OK) == 0)) {
    return;
  }
  // Quit if it all fits, pass colours on, and leave the text on the screen.
  command.insert(0, "export LESS=\"-FRX ${LESS-}\"; ");
  Pipe pipe;
  try {
    pager_.emplace(std::vector<std::string>{"/bin/sh", "-c", command},
                   ProcessOptions{.input = pipe.reader.get()});
  } catch (const SystemError&) {
    return;
  }
  pager_input_ = std::move(pipe.writer);
  running_pager = pager_->pid();
  running_pager_input = pager_input_.get();
  std::signal(SIGINT, end_after_pager);
}

void Console::show_progress(const Progress& progress) {
  using namespace std::chrono_literals;
  if (!is_capable_terminal(STDERR_FILENO)) return;
  bar_wanted_ = true;
  bar_thread_ = std::thread([this, &progress] {
    std::unique_lock lock(mutex_);
    for (auto pause = 500ms; !bar_changed_.wait_for(lock, pause, [&] { return !bar_wanted_; });
         pause = 100ms) {
      draw_bar(progress);
    }
    erase_bar();
  });
}

void Console::hide_progress() {
  if (!bar_thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    bar_wanted_ = false;
  }
  bar_changed_.notify_all();
  bar_thread_.join();
}

void Console::draw_bar(const Progress& progress) {
  constexpr int kWidth = 40;
  const double share = std::min(
      1.0, static_cast<double>(progress.done) / std::max(1.0, static_cast<double>(progress.total)));
  write_to_stderr(
      fmt::format("\r[{:<{}}] {:3.0f}%", std::string(share * kWidth, '#'), kWidth, 100 * share));
  bar_drawn_ = true;
}

void Console::erase_bar() {
  if (std::exchange(bar_drawn_, false)) write_to_stderr("\r\x1b[K");
}

bool Console::write(std::string_view text) {
  if (is_terminal_ && !text.empty()) hide_progress();
  const int fd = pager_input_ ? pager_input_.get() : STDOUT_FILENO;
  while (!text.empty()) {
    const ssize_t written = ::write(fd, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return false;
    } else if (errno != EINTR) {
      fail_errno("cannot write the output");
    }
  }
  return true;
}

void Console::tell(std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (pager_) {
    held_messages_.emplace_back(message);
    return;
  }
  erase_bar();
  tell_user(message);
}

void Console::warn(std::string_view lines) {
  if (lines.empty()) return;
  if (pager_ && ::isatty(STDERR_FILENO) != 0) {
    write(lines);
    return;
  }
  const std::lock_guard lock(mutex_);
  erase_bar();
  write_to_stderr(lines);
}

}  // namespace weft
