#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "capture/kernel_spool.h"
#include "capture/kernel_task_watch.h"
#include "ftrace/pollers.h"

namespace weft {

// Keeps a TaskWatch's records in a spool. Any thread may call it.
class TaskLog {
 public:
  // With `defer`, as in a flight recorder, the latest records stay in memory until flush().
  TaskLog(const ftrace::Instance& instance, KernelSpool::Stream& stream, bool defer);

  // Learns of the tasks that are there already, so the instance must be tracing by now.
  void begin();
  // In place of begin(), given what a killed recorder spooled.
  void resume(const std::vector<KernelSpool::Segment>& earlier);
  void keep_watching(ftrace::Pollers& pollers, int priority);
  void flush();

  // Warns if names may be missing.
  std::vector<dat::TaskName> living();

 private:
  bool update();
  void write_pending();

  std::mutex mutex_;
  TaskWatch watch_;
  KernelSpool::Stream& stream_;
  bool defer_;
  std::deque<dat::TaskName> pending_;
};

}  // namespace weft
