#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/watcher/thread_files.h"

namespace weft {

// Finds the threads that have a CPU which another is waiting for, among those that /proc shows.
class Rivals {
 public:
  struct Rival {
    pid_t tid;
    std::string comm;
    int cpu;
    std::int64_t cpu_ns;
  };

  // The threads that were lately busy, as they are now. The first calls after a pause give none:
  // it takes two surveys of the processes to see which are running.
  const std::vector<Rival>& at(std::int64_t now);

 private:
  void survey();

  std::int64_t surveyed_at_ = INT64_MIN / 2;
  std::int64_t next_survey_ = 0;
  std::int64_t read_at_ = -1;
  std::map<pid_t, std::int64_t> cpu_ns_;  // of each process
  std::map<pid_t, ThreadFiles> busy_;
  std::vector<Rival> rivals_;
};

}  // namespace weft
