#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>

#include "capture/kernel/gaps.h"
#include "capture/kernel/live_barrier.h"
#include "capture/kernel/live_kernel_cpu.h"
#include "capture/kernel/live_kernel_gaps.h"
#include "capture/kernel/options.h"
#include "capture/kernel/task_watch.h"
#include "capture/source.h"
#include "ftrace/session.h"

namespace weft {

// Kernel events, live. Tracefs is put back by stop(), or else by the destructor.
class LiveKernel final : public LiveFeed, public ActiveSource {
 public:
  // Sets everything up, with tracing off, and sets `trace`. That and the clock must outlive it.
  // `command` is forked and has not yet called exec, or is 0.
  LiveKernel(const KernelOptions& options, pid_t command, const LiveClock& clock,
             std::unique_ptr<Trace>& trace);

  void calibrate(RecordingClock& clock) const override { calibration_.apply_to(clock); }
  void start() override;

  std::vector<LiveSource*> take_sources() override { return std::exchange(new_sources_, {}); }
  std::vector<ThreadRecord> take_threads() override;
  std::vector<ThreadRecord> recent_threads() override;
  std::int64_t watermark() override;
  std::int64_t hurry() override;
  void add_descriptors(std::vector<pollfd>& all) override;
  void woken(const pollfd* entries) override;
  void stop() override;

  bool missed_names() const override { return missed_names_; }

 private:
  void catch_up_with_tasks();
  void pass_gaps();

  const LiveClock& clock_;
  const int priority_;
  // In the order of need: files close before tracefs is restored.
  std::optional<ftrace::Session> session_;
  std::deque<LiveKernelCpu> cpus_;
  std::optional<GapWatch> gap_watch_;
  std::deque<LiveKernelGaps> gaps_;  // as `cpus_`
  std::optional<TaskWatch> tasks_;
  KernelBarrier barrier_;

  KernelClock calibration_;
  std::vector<LiveSource*> new_sources_;
  std::vector<ThreadRecord> new_threads_;
  std::deque<ThreadRecord> history_;
  std::vector<std::int64_t> muted_until_;  // by CPU: poll would not sleep with it in the set
  std::size_t queue_limit_ = 0;
  std::int64_t watermark_ = 0;
  std::int64_t tasks_known_to_ = 0;
  bool missed_names_ = false;
};

}  // namespace weft
