#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace weft {

// No program that is started inherits either end, unless it is given one.
struct Pipe {
  Pipe();
  Fd reader;
  Fd writer;
};

struct ProcessOptions {
  static constexpr int kInherited = -1;
  static constexpr int kDevNull = -2;
  enum class Apart : std::uint8_t { no, own_group, own_session };

  // A descriptor, or one of the two above.
  int input = kInherited;
  int output = kInherited;
  int error = kInherited;
  Apart apart = Apart::no;
};

// The file that execvp would run; empty if there is none.
std::string find_program(const std::string& name);

// A helper program, started with no signal blocked. It is left running unless its owner ends it.
class Process {
 public:
  struct Ending {
    int status = -1;  // as a shell gives it; -1 if it was lost because SIGCHLD is ignored
    int signal = 0;   // that killed it, if one did
  };

  // Looks for words[0] in PATH. Throws a SystemError if it cannot be run.
  Process(const std::vector<std::string>& words, const ProcessOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }
  // To its whole group, if it has its own. Does nothing once a wait has seen its end.
  void send_signal(int number) const;
  Ending wait();
  // Nothing if it does not end in time.
  std::optional<Ending> wait_for(std::chrono::milliseconds timeout);

 private:
  std::optional<Ending> reap(int flags);

  pid_t pid_ = 0;
  bool has_group_;
  std::optional<Ending> ending_;
};

}  // namespace weft
