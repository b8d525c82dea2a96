#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "capture/command/account.h"
#include "capture/command/signals.h"
#include "capture/segment/segment_file.h"

namespace weft {

// The command could not be run.
class LaunchError : public Error {
 public:
  LaunchError(const std::string& message, int exit_status) : Error(message), status(exit_status) {}
  const int status;  // 126 or 127, as in a shell
};

// In place of an exit status. A shell ends a loop or a script at Ctrl-C only if its child dies of
// the signal, so weft then has to die of it too.
inline constexpr int kDiedOfSigint = -SIGINT;

// The recorded command: forked at once, and held before exec until run().
class Child {
 public:
  // What the command is to join, if anything, and the libraries that it is to get, if any.
  struct Tracing {
    const SegmentFile* segment = nullptr;
    std::string library;          // of --preload
    std::string lttng_directory;  // of --lttng
  };

  Child(const std::vector<std::string>& command, const Tracing& tracing, const Account& account,
        const Signals& signals);
  // A child that was never run exits. One that was is left alone.
  ~Child();

  pid_t pid() const { return pid_; }
  void run();
  void signal(int number) const;
  // Once it has ended: its status as a shell gives it, or kDiedOfSigint.
  std::optional<int> status();
  bool has_exited() const;
  // From run() until it exits.
  bool is_running() const { return !channel_ && !has_exited(); }
  // The signal that keeps it stopped, or 0.
  int stopped_by() const;

 private:
  std::string name_;
  pid_t pid_ = 0;
  Fd channel_;
  std::optional<int> status_;
};

}  // namespace weft
