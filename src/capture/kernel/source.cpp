// The kernel as a source.

#include "capture/source.h"

#include "base/units.h"
#include "capture/kernel/live_kernel.h"
#include "capture/kernel/recovery_room.h"
#include "capture/kernel/writing.h"
#include "capture/session/finishing.h"
#include "capture/session/output_place.h"
#include "capture/session/subjects.h"
#include "ftrace/changes.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

std::string kernel_file_of(const ToDisk& disk) {
  return is_dat_name(disk.output) ? disk.output : disk.directory + kKernelFile;
}

// A plain trace.dat's path may have been taken since the recording began.
std::string new_kernel_file_of(const ToDisk& disk) {
  return is_dat_name(disk.output) ? vacated(disk.output) : kernel_file_of(disk);
}

class KernelSource : public ActiveSource {
 public:
  void start() final { capture_.start(stage_.subjects.command_pid()); }
  std::optional<std::string> failure() const final { return capture_.failure(); }
  void calibrate(RecordingClock& clock) const final { capture_.calibrate(clock); }
  void stop() final { capture_.stop(); }

 protected:
  KernelSource(const Stage& stage, const KernelOptions& options, KernelCapture::Plan plan)
      : stage_(stage), options_(options), capture_(options_, completed(std::move(plan))) {}

  const Stage& stage_;
  const KernelOptions options_;
  KernelCapture capture_;

 private:
  KernelCapture::Plan completed(KernelCapture::Plan plan) const {
    plan.clock = stage_.subjects.manifest().clock.name;
    plan.flight_recorder = stage_.options.is_flight_recorder();
    return plan;
  }
};

class RecordedKernel final : public KernelSource {
 public:
  RecordedKernel(const Stage& stage, const ToDisk& disk)
      : KernelSource(stage, stage.options.kernel,
                     {.disk_budget = disk_share(stage.subjects.manifest()),
                      .spool_directory = disk.directory + kKernelSpool}),
        disk_(disk) {}

  void snapshot(Snapshot& snapshot) override {
    capture_.snapshot();
    const std::string path = snapshot.directory + (is_dat_name(disk_.output) ? "" : kKernelFile);
    snapshot.totals +=
        write_kernel_events(capture_, path, snapshot.manifest.clock, snapshot.totals);
  }

  void finish(Outcome& outcome) override {
    const Totals totals = write_last_kernel_events(
        capture_, new_kernel_file_of(disk_), stage_.subjects.manifest().clock, outcome.totals);
    outcome.totals += totals;
    remove_tree(disk_.directory + kKernelSpool);
    const bool was_asked_for = stage_.options.is_flight_recorder() ||
                               stage_.options.max_size != 0 || options_.max_kb_per_cpu != 0;
    if (totals.all_lost() == 0 || was_asked_for || failure()) return;
    outcome.remarks.push_back(
        fmt::format("{} kernel events lost: a buffer was full\nA larger -b would have held them; "
                    "-r lets weft drain sooner.",
                    format_count(totals.all_lost())));
  }

 private:
  const ToDisk disk_;
};

class SentKernel final : public KernelSource {
 public:
  SentKernel(const Stage& stage, const ToRecorder& recorder)
      : KernelSource(stage, with_needed_formats(stage.options.kernel),
                     {.sink = &recorder.sink, .is_live = recorder.is_live}) {}

  void service(bool flush) override {
    if (flush && !stage_.options.is_flight_recorder()) capture_.flush();
  }
  void snapshot(Snapshot&) override { capture_.snapshot(); }

 private:
  static KernelOptions with_needed_formats(KernelOptions options) {
    options.file.all_formats |= ftrace::enables_events(options.ftrace);
    return options;
  }
};

class RecoveredKernel final : public ActiveSource {
 public:
  explicit RecoveredKernel(const ToRecovery& recovery) : recovery_(recovery) {
    const std::string spool = recovery.directory + kKernelSpool;
    check_room_for_kernel_buffers(spool);
    capture_ = KernelCapture::recover(spool, recovery.manifest.clock);
  }

  void calibrate(RecordingClock& clock) const override {
    if (capture_) capture_->calibrate(clock);
  }

  void finish(Outcome& outcome) override {
    outcome.totals += capture_ ? write_kernel_events(*capture_, new_kernel_file_of(recovery_),
                                                     recovery_.manifest.clock, outcome.totals)
                               : count_kernel_file(kernel_file_of(recovery_));
    // A recorder with peers also leaves the instances that it kept for their clocks.
    if (ftrace::is_at_hand()) ftrace::Changes::undo_abandoned();
  }

 private:
  const ToRecovery& recovery_;
  std::unique_ptr<KernelCapture> capture_;  // null if its file was written already
};

template <class Made, class Destination>
std::unique_ptr<ActiveSource> open_kernel(const Stage& stage, const Destination& destination) {
  return stage.options.kernel.wanted() ? std::make_unique<Made>(stage, destination) : nullptr;
}

// As in a recording, its part comes first, and so its events where times are equal.
std::unique_ptr<ActiveSource> show_kernel(const Stage& stage, ToReader& reader) {
  if (!stage.options.kernel.wanted()) return nullptr;
  std::vector<Part>& parts = reader.timeline.parts;
  auto kernel = std::make_unique<LiveKernel>(stage.options.kernel, stage.subjects.command_pid(),
                                             reader.clock, parts.emplace(parts.begin())->trace);
  reader.feeds.insert(reader.feeds.begin(), kernel.get());
  return kernel;
}

std::unique_ptr<ActiveSource> recover_kernel(const ToRecovery& recovery) {
  return std::make_unique<RecoveredKernel>(recovery);
}

}  // namespace

extern const SourceKind kKernelSource{open_kernel<RecordedKernel, ToDisk>,
                                      open_kernel<SentKernel, ToRecorder>, show_kernel,
                                      recover_kernel};

}  // namespace weft
