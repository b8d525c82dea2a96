#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

#include "ftrace/changes.h"
#include "ftrace/events.h"
#include "ftrace/settings.h"

namespace weft::ftrace {

// Tracefs, set up as a user asked, and put back by the destructor. Close the buffers' files first.
class Session {
 public:
  struct Plan {
    std::string clock;       // empty to leave it
    bool top_level = false;  // the main buffer is ftrace's own, and not a private instance
    // For `weft start`: earlier triggers go for good, and latency tracers are allowed.
    bool permanent = false;
    int wake_percent = 0;  // 0 to leave it
  };

  struct Buffer {
    BufferSettings settings;
    Instance instance;
    EventSelection events;
  };

  // Cleans up after killed runs, then checks and sets all that does not depend on a pid.
  Session(Settings settings, Plan plan);

  // The main one first, unless only named ones are used.
  const std::vector<Buffer>& buffers() const { return buffers_; }
  Changes& changes() { return changes_; }

  // Sets the pids, with `command` for -F, and the tracers. Call it before opening any buffer: the
  // kernel changes no tracer while one is open.
  void arm(pid_t command);
  // Keeps the threads that this process has now out of the trace, where reading the trace would
  // otherwise add to it.
  void hide_own_threads();
  void start();
  void stop();

 private:
  void check(const BufferSettings& settings) const;
  Instance acquire(const BufferSettings& settings);
  void borrow(const Instance& instance);
  void configure(const Buffer& buffer);
  void set_pids(const Instance& instance, const char* file, const std::vector<pid_t>& pids);

  Settings settings_;
  Plan plan_;
  Changes changes_;
  std::vector<Buffer> buffers_;
  std::set<std::string> unrecovered_;  // the names of killed recorders' buffers
};

// Whether a trigger may turn on other events. A reader elsewhere then needs every format.
bool enables_events(const Settings& settings);

// If not, /proc and getpid number tasks differently from the kernel's events.
bool in_first_pid_namespace();

}  // namespace weft::ftrace
