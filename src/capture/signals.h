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
    bool from_terminal;  // the whole foreground group got it
  };

  Signals();

  int fd() const { return fd_.get(); }
  std::optional<Received> next() const;

  // In a forked child: puts back what weft itself inherited.
  void restore() const;

 private:
  sigset_t inherited_mask_{};
  struct sigaction inherited_sigchld_ {};
  Fd fd_;
};

}  // namespace weft
