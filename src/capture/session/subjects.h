#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/command/attachment.h"
#include "capture/command/child.h"
#include "capture/command/family.h"
#include "capture/command/signal_relay.h"
#include "capture/segment/door.h"
#include "capture/segment/doorbell.h"
#include "capture/segment/live_segment.h"

namespace weft {

// What a recording or a live session traces: the command or the attached processes, the segment
// that they write to, and when the tracing ends. Make it before any thread.
class Subjects {
 public:
  // How long a command that weft told to end is still traced.
  static constexpr std::int64_t kGrace = 5'000'000'000;
  // timeout(1) and service managers send one signal to the process and another to its group.
  static constexpr std::int64_t kEcho = 200'000'000;

  struct Woken {
    bool by_doorbell = false;
    bool asked_to_save = false;  // by SIGUSR1, in a flight recorder
  };

  // `hasty_grace` replaces kGrace after end_now().
  explicit Subjects(const RecordOptions& options, std::int64_t hasty_grace = kGrace);

  const Account& account() const { return account_; }
  Manifest& manifest() { return manifest_; }
  LiveSegment& segment() { return segment_; }
  // The segment's path as other processes see it.
  std::string public_segment_path() const;
  pid_t command_pid() const { return child_ ? child_->pid() : 0; }

  // Whether it attaches to processes without libweft, which the watcher alone records.
  bool has_outsiders() const { return attachment_ && attachment_->has_outsiders(); }
  // Why some running processes are not attached to.
  std::vector<std::string> left_out() const {
    return attachment_ ? attachment_->left_out() : std::vector<std::string>();
  }

  void start();
  // Sleeps for at most `ns`, until the doorbell, a signal or one of `more`. Handles the signals.
  Woken wait(std::int64_t ns, std::vector<pollfd>& more);
  // As when the duration passes.
  void end_now();
  bool has_ended();
  // When a signal first told weft itself to end, in monotonic_ns(). While the command runs, signals
  // are its own affair, and one counts only from when the command ends soon after it.
  std::optional<std::int64_t> interrupted_at() const { return interrupted_at_; }
  // The same for the latest, or 0.
  std::int64_t last_interrupted_at() const { return last_interrupted_at_; }

  // Once it has ended: lets no more processes join, and notes those that run on as missing.
  void close();
  // The one to exit with.
  int status();

 private:
  static constexpr std::int64_t kNever = INT64_MAX;

  LiveSegment::Place segment_place() const;
  std::unique_ptr<Child> fork_command() const;
  bool command_joins() const;
  bool follows_leftovers(std::int64_t now);
  bool take_signals();
  void note_ending_signal(const Signals::Received& signal);
  bool is_insistent(const Signals::Received& signal, std::int64_t now);
  bool was_just_signalled() const;
  void note_end_of_command();
  void interrupt(std::int64_t now);
  void terminate_command(std::int64_t grace);

  const RecordOptions& options_;
  const std::int64_t hasty_grace_;
  const std::vector<Fd> placeholders_;  // first, so that no other file becomes stderr
  const Signals signals_;
  const Account account_;
  const std::unique_ptr<Attachment> attachment_;
  Manifest manifest_;
  LiveSegment segment_;
  const std::unique_ptr<Child> child_;
  const std::unique_ptr<SignalRelay> relay_;  // if there is a command
  Doorbell doorbell_;
  Family family_;
  std::optional<Door> door_;  // if programs are recorded

  std::int64_t duration_ends_ = kNever;
  std::int64_t command_ended_at_ = kNever;
  std::int64_t next_look_ = 0;  // for what the command has left behind
  bool has_leftovers_ = false;
  bool is_closed_ = false;
  std::int64_t give_up_at_ = kNever;
  std::optional<std::int64_t> interrupted_at_;
  std::int64_t last_interrupted_at_ = 0;
  std::optional<std::int64_t> command_signalled_at_;
  std::vector<std::int64_t> sigterms_;  // their times, without echoes
  std::vector<std::int64_t> quit_keys_;
  int ending_signal_ = 0;
  bool ended_by_weft_ = false;
};

}  // namespace weft
