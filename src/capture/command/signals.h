#pragma once

#include <signal.h>

#include <optional>

#include "base/file.h"

namespace weft {

// Blocks the signals that a recorder handles or must survive, for the rest of the process's life,
// and delivers them through a descriptor. Make it before any thread.
class Signals {
 public:
  struct Received {
    int number;
    bool from_terminal;
    pid_t sender;                 // 0 if it is the kernel, or outside weft's pid namespace
    std::optional<sigval> value;  // from sigqueue()
  };

  // With `for_a_command`, also every other signal that can be passed on.
  explicit Signals(bool for_a_command = false);

  int fd() const { return fd_.get(); }
  std::optional<Received> next() const;
  // Whether it is one of those that tell weft to end, if there is no command to decide.
  bool asks_to_end(int number) const { return ::sigismember(&ending_, number) == 1; }

  // In a forked child: puts back what weft itself inherited.
  void restore() const;

 private:
  sigset_t ending_{};
  sigset_t inherited_mask_{};
  struct sigaction inherited_sigchld_ {};
  Fd fd_;
};

// Has the signal do to weft what it does by default: end it, or stop it until SIGCONT.
void raise_by_default(int number);

}  // namespace weft
