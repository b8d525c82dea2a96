#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "capture/kernel/spool.h"
#include "capture/kernel/task_watch.h"
#include "ftrace/pollers.h"

namespace weft {

// Keeps a TaskWatch's records in a spool, or passes them on. Any thread may call it.
class TaskLog {
 public:
  using Keeper = std::function<void(std::span<const dat::TaskName>)>;

  // With `defer`, as in a flight recorder, the latest records stay in memory until flush().
  TaskLog(const ftrace::Instance& instance, Keeper keep, bool defer);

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
  Keeper keep_;
  bool defer_;
  std::deque<dat::TaskName> pending_;
};

void spool_tasks(KernelSpool::Stream& stream, std::span<const dat::TaskName> tasks);

// The most to keep on disk of the tasks' names, given that of each CPU's events; 0 for no limit.
std::uint64_t limit_for_tasks(std::uint64_t limit_for_cpu, std::size_t cpus);

}  // namespace weft
