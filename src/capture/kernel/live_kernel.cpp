#include "capture/kernel/live_kernel.h"

#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.h"
#include "base/sandbox.h"
#include "capture/kernel/live_kernel_trace.h"
#include "ftrace/pollers.h"
#include "ftrace/symbols.h"

namespace weft {
namespace {

constexpr int kLiveWakePercent = 25;
constexpr std::int64_t kTaskInterval = 100 * kMillisecond;
constexpr std::int64_t kMuteTime = 250 * kMillisecond;

}  // namespace

LiveKernel::LiveKernel(const KernelOptions& options, pid_t command, const LiveClock& clock,
                       std::unique_ptr<Trace>& trace)
    : clock_(clock), priority_(options.priority), barrier_(clock) {
  ftrace::tracing_directory();
  session_.emplace(options.ftrace, ftrace::Session::Plan{.clock = clock.clock.name,
                                                         .top_level = options.top_level,
                                                         .wake_percent = kLiveWakePercent});
  const KernelSetup setup =
      KernelSetup::describe(*session_, {.all_formats = ftrace::enables_events(options.ftrace)});
  session_->arm(command);
  calibration_ = setup.calibration;
  auto kernel = std::make_unique<LiveKernelTrace>();
  kernel->learn(setup, ftrace::read_kallsyms, ftrace::read_printk_formats);
  ftrace::make_room_for_buffers((setup.buffers.size() + 1) * setup.cpu_count);
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) {
      new_sources_.push_back(
          &cpus_.emplace_back(buffer, cpu, *kernel, kernel->type_table(), clock));
      cpus_.back().rank = static_cast<std::uint32_t>(cpus_.size());
      new_sources_.push_back(&gaps_.emplace_back(cpus_.back(), clock));
    }
  }
  gap_watch_.emplace(*session_);
  trace = std::move(kernel);
  muted_until_.resize(cpus_.size());
  queue_limit_ = std::clamp<std::size_t>((64 << 20) / cpus_.size(), 256 << 10, 8 << 20);

  const ftrace::Instance tasks =
      TaskWatch::create_instance(session_->changes(), setup.clock, false);
  tasks_.emplace(tasks);
  tasks.write("tracing_on", "1");
  tasks_->table().found(ftrace::in_first_pid_namespace() ? scan_tasks() : saved_task_names());
}

// By now the other sources have their threads, which are thus hidden, and keep their priority.
void LiveKernel::start() {
  session_.value().hide_own_threads();
  gap_watch_.value().start();
  if (priority_ == 0) return;
  require_call(SYS_sched_setscheduler, "sched_setscheduler", "-r");
  const sched_param priority{.sched_priority = priority_};
  if (::sched_setscheduler(0, SCHED_FIFO, &priority) != 0) ftrace::refuse_priority(errno);
}

void LiveKernel::catch_up_with_tasks() {
  if (!tasks_) return;
  tasks_known_to_ = clock_.now();
  tasks_->catch_up();
  missed_names_ = tasks_->missed_events();
  for (dat::TaskName& task : tasks_->table().take_output()) {
    if (task.tid <= 0) continue;
    new_threads_.push_back(record_of(std::move(task)));
    history_.push_back(new_threads_.back());
    if (history_.size() > kThreadHistory) history_.pop_front();
  }
}

std::vector<ThreadRecord> LiveKernel::take_threads() {
  if (tasks_known_to_ < watermark_ || clock_.now() >= tasks_known_to_ + kTaskInterval) {
    catch_up_with_tasks();
  }
  return std::exchange(new_threads_, {});
}

std::vector<ThreadRecord> LiveKernel::recent_threads() {
  std::vector<ThreadRecord> records(history_.begin(), history_.end());
  if (!tasks_) return records;
  for (dat::TaskName& task : tasks_->table().living()) {
    if (task.tid > 0) records.push_back(record_of(std::move(task)));
  }
  return records;
}

void LiveKernel::pass_gaps() {
  const BufferGaps gaps = gap_watch_.value().gaps();
  const std::size_t cpu_count = gaps_.size() / gaps.size();
  for (std::size_t i = 0; i < gaps_.size(); ++i) gaps_[i].update(gaps[i / cpu_count]);
}

std::int64_t LiveKernel::watermark() {
  watermark_ = std::max({watermark_, barrier_.passed(), clock_.now() - kLongestSilence});
  if (gap_watch_ && gap_watch_->check()) pass_gaps();
  return watermark_;
}

std::int64_t LiveKernel::hurry() {
  barrier_.request();
  return INT64_MAX;
}

void LiveKernel::add_descriptors(std::vector<pollfd>& all) {
  all.push_back({barrier_.fd(), POLLIN, 0});
  const std::int64_t now = clock_.now();
  for (std::size_t i = 0; i < cpus_.size(); ++i) {
    const bool watched = now >= muted_until_[i] && cpus_[i].queued_bytes() < queue_limit_;
    all.push_back({watched ? cpus_[i].fd() : -1, POLLIN, 0});
  }
}

// An offline CPU always reports an error, and a tiny buffer can be at its mark while empty.
void LiveKernel::woken(const pollfd* entries) {
  for (std::size_t i = 0; i < cpus_.size(); ++i) {
    if (entries[1 + i].revents != 0 && !cpus_[i].fetch(queue_limit_)) {
      muted_until_[i] = clock_.now() + kMuteTime;
    }
  }
}

void LiveKernel::stop() {
  if (!session_) return;
  gap_watch_.value().stop();
  pass_gaps();
  gap_watch_.reset();
  for (LiveKernelCpu& cpu : cpus_) cpu.close();
  catch_up_with_tasks();
  tasks_.reset();
  session_.reset();
}

}  // namespace weft
