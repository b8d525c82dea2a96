#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"

namespace weft {

// An idle process that stands where the command does, and reports the signals that it gets.
//
// Nothing in a signal says whether it was sent to weft alone, or to a whole process group or cgroup
// and so to the command as well. One that the witness gets too was of the second kind. Its command
// line is the command's, behind a word of its own, so that pkill takes it for the command and never
// for weft.
class SignalWitness {
 public:
  // Make it before any thread, with every signal of interest blocked.
  explicit SignalWitness(const std::vector<std::string>& command);
  ~SignalWitness();

  pid_t pid() const { return pid_; }
  // Readable when next() has a signal; negative if the witness was killed.
  int fd() const { return channel_.get(); }
  std::optional<int> next();

  // Has the witness send weft SIGCONT once that process is no longer stopped. 0 takes it back.
  void wake_us_with(pid_t stopped) const;

 private:
  pid_t pid_ = 0;
  Fd channel_;
  std::thread parent_;
};

// The letter that ps shows, such as R, S or T; X if there is no such process.
char process_state(pid_t pid);

}  // namespace weft
