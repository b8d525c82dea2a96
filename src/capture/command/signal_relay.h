#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "capture/command/child.h"
#include "capture/command/signal_witness.h"
#include "capture/command/signals.h"

namespace weft {

// Makes weft transparent to signals: each one that weft gets reaches the command once, and weft
// stops and continues with the command, so that a shell's job control works.
//
// The command stays in weft's process group, and so gets for itself what a terminal or killpg()
// sends. timeout(1) and service managers signal weft first, and everyone else a moment later. So a
// signal is held for that moment, and is passed on only if the witness has not had it.
class SignalRelay {
 public:
  // Make it before any thread. `words` are the command's.
  SignalRelay(const Child& command, const std::vector<std::string>& words)
      : command_(command), witness_(words) {}

  // Call service() after take(), when fd() is readable, and after patience_ns() at the latest.
  int fd() const { return witness_.fd(); }
  std::int64_t patience_ns() const;
  void take(const Signals::Received& signal);
  // Does not return while the job is stopped.
  void service();

  bool holds(int number) const;

 private:
  struct Timed {
    Signals::Received signal;
    std::int64_t at;
  };

  void follow_command();
  void skip_stale_reports();
  void drop_what_the_command_got(std::int64_t now);
  std::int64_t due_until(std::int64_t now) const;
  void pass_on(const Signals::Received& signal) const;
  void stop_with_command();

  const Child& command_;
  SignalWitness witness_;
  std::deque<Timed> held_;
  std::deque<Timed> witnessed_;  // and not yet seen by weft
  bool command_left_group_ = false;
  bool has_stale_reports_ = false;
  bool asked_to_stop_ = false;
  bool stops_alone_ = false;  // It was asked when there was no running command to decide.
};

}  // namespace weft
