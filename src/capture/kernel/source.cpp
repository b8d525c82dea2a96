// The kernel as a source.

#include "capture/source.h"

#include "base/units.h"
#include "capture/kernel/kernel_capture.h"
#include "capture/kernel/live_kernel.h"
#include "capture/kernel/room.h"
#include "capture/session/finishing.h"
#include "capture/session/output_place.h"
#include "capture/session/subjects.h"
#include "dat/reader.h"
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

// What a trace.dat holds; nothing if there is none.
Totals count_kernel_file(const std::string& path) {
  Totals totals;
  if (!dat::looks_like_dat(path)) return totals;
  Problems unheard([](const std::string&) {});
  const std::unique_ptr<Trace> trace = dat::open_trace(path, unheard);
  for (const std::unique_ptr<Source>& source : trace->open_sources({.raw = true})) {
    for (Batch batch; source->read(batch, 1024);) {
      for (const Event& event : batch.events) {
        if (event.type->kind != Kind::lost) {
          ++totals.events;
          continue;
        }
        const Loss& loss = event.loss();
        totals.lost_to(loss.reason) += loss.count.value_or(0);
        totals.off_gaps += loss.reason == LossReason::tracing_off && event.stream().cpu == 0;
        if (loss.reason == LossReason::overwritten)
          totals.whole_from =
              std::max(totals.whole_from, std::optional(static_cast<Ticks>(event.ts)));
      }
    }
  }
  return totals;
}

class KernelSource : public ActiveSource {
 public:
  void start() final { capture_.start(stage_.subjects.command_pid()); }
  std::optional<std::string> failure() const final { return capture_.failure(); }
  void calibrate(RecordingClock& clock) const final { capture_.calibrate(clock); }
  void stop() final { capture_.stop(); }

 protected:
  KernelSource(const Stage& stage, const KernelOptions& options, KernelCapture::Plan plan)
      : stage_(stage), capture_(options, completed(std::move(plan))) {}

  const Stage& stage_;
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
    snapshot.totals += capture_.write(path, snapshot.manifest.clock, snapshot.totals.lowest);
  }

  void finish(Outcome& outcome) override {
    const Totals totals = capture_.write_last(
        new_kernel_file_of(disk_), stage_.subjects.manifest().clock, outcome.totals.lowest);
    outcome.totals += totals;
    remove_tree(disk_.directory + kKernelSpool);
    const bool was_asked_for = stage_.options.is_flight_recorder() ||
                               stage_.options.max_size != 0 ||
                               stage_.options.kernel.max_kb_per_cpu != 0;
    if (totals.all_lost() == 0 || was_asked_for || failure()) return;
    outcome.remarks.push_back(
        fmt::format("{} kernel events lost: a buffer was full\nA larger -b would have held them; "
                    "-r lets weft drain sooner.",
                    format_count(totals.all_lost())));
  }

 private:
  const ToDisk& disk_;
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
    outcome.totals += capture_ ? capture_->write(new_kernel_file_of(recovery_),
                                                 recovery_.manifest.clock, outcome.totals.lowest)
                               : count_kernel_file(kernel_file_of(recovery_));
    // A recorder with peers also leaves the instances that it kept for their clocks.
    if (ftrace::is_at_hand()) ftrace::Changes::undo_abandoned();
  }

 private:
  const ToRecovery& recovery_;
  std::unique_ptr<KernelCapture> capture_;  // null if its file was written already
};

// As in a recording, its part comes first, and so its events where times are equal.
std::unique_ptr<ActiveSource> show_kernel(const Stage& stage, ToReader& reader) {
  std::vector<Part>& parts = reader.timeline.parts;
  auto kernel = std::make_unique<LiveKernel>(stage.options.kernel, stage.subjects.command_pid(),
                                             reader.clock, parts.emplace(parts.begin())->trace);
  reader.feeds.insert(reader.feeds.begin(), kernel.get());
  return kernel;
}

}  // namespace

extern const SourceKind kKernelSource{
    .is_wanted = [](const RecordOptions& options) { return options.kernel.wanted(); },
    .record = make_source<RecordedKernel>,
    .send = make_source<SentKernel>,
    .show = show_kernel,
    .recover = make_source<RecoveredKernel>};

}  // namespace weft
