#include "capture/command/signal_relay.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

constexpr std::int64_t kHold = 20 * kMillisecond;
// On a busy machine, a sender may be preempted between two kills, and the witness before it
// reports.
constexpr std::int64_t kHoldForSender = 250 * kMillisecond;
constexpr std::int64_t kHoldForWitness = 5000 * kMillisecond;

bool is_stop(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

bool is_busy(pid_t pid) {
  const char state = process_state(pid);
  return state == 'R' || state == 'D';
}

// Whether a shell is waiting for weft, and has lent the terminal to it or to the command.
bool is_foreground_job(pid_t command) {
  if (::getpgrp() != ::getpid()) return false;
  const Fd terminal(::open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  const pid_t foreground = ::tcgetpgrp(terminal.get());
  return foreground == ::getpid() || foreground == command;
}

}  // namespace

std::int64_t SignalRelay::patience_ns() const {
  return (held_.empty() ? 100 : 5) * kMillisecond;
}

void SignalRelay::take(const Signals::Received& signal) {
  const int number = signal.number;
  if (number == SIGCHLD || signal.sender == witness_.pid()) return;
  if (is_stop(number) || number == SIGCONT) {
    asked_to_stop_ = number != SIGCONT;
    stops_alone_ = asked_to_stop_ && !command_.is_running();
    // As in the kernel, the one discards the other.
    std::erase_if(held_, [this](const Timed& held) {
      return asked_to_stop_ ? held.signal.number == SIGCONT : is_stop(held.signal.number);
    });
  }
  held_.push_back({signal, monotonic_ns()});
}

bool SignalRelay::holds(int number) const {
  return std::any_of(held_.begin(), held_.end(),
                     [number](const Timed& held) { return held.signal.number == number; });
}

void SignalRelay::service() {
  const std::int64_t now = monotonic_ns();
  follow_command();
  // A witness that is found asleep has made its reports, so look at it before reading them.
  const std::int64_t due = due_until(now);
  skip_stale_reports();
  if (!has_stale_reports_) drop_what_the_command_got(now);
  for (; !held_.empty() && held_.front().at < due; held_.pop_front()) pass_on(held_.front().signal);
  if (held_.empty()) stop_with_command();
}

// What is sent to weft's group no longer reaches a command that has made its own.
void SignalRelay::follow_command() {
  if (command_left_group_ || !command_.is_running() || ::getpgid(command_.pid()) == ::getpgrp())
    return;
  command_left_group_ = true;
  has_stale_reports_ = true;
  ::setpgid(witness_.pid(), 0);
}

// The witness may yet report what it got while it was in weft's group, and the command was not.
void SignalRelay::skip_stale_reports() {
  if (!has_stale_reports_) return;
  has_stale_reports_ = is_busy(witness_.pid());
  while (witness_.next()) continue;
}

// Signals that came before this time have been held long enough.
std::int64_t SignalRelay::due_until(std::int64_t now) const {
  const auto must_wait = [&](const Timed& held) {
    const std::int64_t age = now - held.at;
    return age < kHold || (age < kHoldForSender && is_busy(held.signal.sender)) ||
           (age < kHoldForWitness && is_busy(witness_.pid()));
  };
  const auto first = std::find_if(held_.begin(), held_.end(), must_wait);
  return first != held_.end() ? first->at : now;
}

// Real-time signals are counted. Copies of any other merge, as they do while one is pending.
void SignalRelay::drop_what_the_command_got(std::int64_t now) {
  while (const std::optional<int> number = witness_.next())
    witnessed_.push_back({{.number = *number}, now});
  std::vector<int> merged;
  std::erase_if(witnessed_, [&](const Timed& seen) {
    const int number = seen.signal.number;
    const auto is_copy = [number](const Timed& held) { return held.signal.number == number; };
    const auto copy = std::find_if(held_.begin(), held_.end(), is_copy);
    if (copy == held_.end()) return now - seen.at >= kHold;
    if (number >= SIGRTMIN) {
      held_.erase(copy);
    } else {
      merged.push_back(number);
    }
    return true;
  });
  std::erase_if(held_, [&](const Timed& held) {
    return std::count(merged.begin(), merged.end(), held.signal.number) != 0;
  });
}

void SignalRelay::pass_on(const Signals::Received& signal) const {
  // SIGSTOP for the group has stopped the witness too.
  if (signal.number == SIGCONT) ::kill(witness_.pid(), SIGCONT);
  if (command_.has_exited()) return;
  const pid_t pid = command_.pid();
  if (signal.value) {
    ::sigqueue(pid, signal.number, *signal.value);
  } else {
    const bool is_for_job = signal.from_terminal || signal.number == SIGCONT;
    ::kill(is_for_job && ::getpgid(pid) == pid ? -pid : pid, signal.number);
  }
}

// Not before the command has stopped: it may ignore Ctrl-Z, or restore the terminal first. And not
// when someone stops the command alone, unseen by a shell, since its children are still recorded.
void SignalRelay::stop_with_command() {
  const int stopped_by = command_.stopped_by();
  const bool follows = stopped_by != 0 && (asked_to_stop_ || is_foreground_job(command_.pid()));
  if (!follows && !stops_alone_) return;
  asked_to_stop_ = stops_alone_ = false;
  if (stopped_by != 0) witness_.wake_us_with(command_.pid());
  raise_by_default(is_stop(stopped_by) ? stopped_by : SIGTSTP);
  witness_.wake_us_with(0);
}

}  // namespace weft
