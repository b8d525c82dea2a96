#include "capture/kernel/task_log.h"

#include "base/error.h"
#include "ftrace/session.h"

namespace weft {

TaskLog::TaskLog(const ftrace::Instance& instance, Keeper keep, bool defer)
    : watch_(instance), keep_(std::move(keep)), defer_(defer) {}

void TaskLog::begin() {
  const std::lock_guard lock(mutex_);
  watch_.table().found(scan_tasks());
  update();
}

void TaskLog::resume(const std::vector<KernelSpool::Segment>& earlier) {
  const std::lock_guard lock(mutex_);
  for (const KernelSpool::Segment& segment : earlier) {
    watch_.table().remember(dat::decode_task_table(read_file(segment.path)));
  }
  watch_.table().found(scan_tasks());
  // A flight recorder's records died with it.
  watch_.table().found(saved_task_names());
  update();
}

void TaskLog::keep_watching(ftrace::Pollers& pollers, int priority) {
  pollers.add({.fds = watch_.fds(), .priority = priority, .work = [this] {
                 const std::lock_guard lock(mutex_);
                 return update();
               }});
}

void TaskLog::flush() {
  const std::lock_guard lock(mutex_);
  update();
  write_pending();
}

bool TaskLog::update() {
  // Four for each short-lived process, in 6 MB.
  constexpr std::size_t kMostDeferred = 128 << 10;
  const bool found = watch_.catch_up();
  for (dat::TaskName& record : watch_.table().take_output()) {
    if (defer_ && pending_.size() == kMostDeferred) pending_.pop_front();
    pending_.push_back(std::move(record));
  }
  if (!defer_) write_pending();
  return found;
}

void TaskLog::write_pending() {
  if (pending_.empty()) return;
  keep_(std::vector(pending_.begin(), pending_.end()));
  pending_.clear();
}

std::vector<dat::TaskName> TaskLog::living() {
  const std::lock_guard lock(mutex_);
  if (watch_.missed_events()) {
    tell_user("tasks came and went faster than weft could follow, so some may lack their names");
  }
  if (!ftrace::in_first_pid_namespace()) watch_.table().found(saved_task_names());
  return watch_.table().living();
}

void spool_tasks(KernelSpool::Stream& stream, std::span<const dat::TaskName> tasks) {
  const std::string bytes = dat::encode_task_table(tasks);
  stream.tail(0).write(bytes_of(bytes));
  stream.grew(bytes.size());
}

std::uint64_t limit_for_tasks(std::uint64_t limit_for_cpu, std::size_t cpus) {
  // A quiet CPU's events reach far back, so names are kept generously.
  constexpr std::uint64_t kLeastForNames = 8 << 20;
  return limit_for_cpu == 0 ? 0 : std::max(cpus * limit_for_cpu, kLeastForNames);
}

}  // namespace weft
