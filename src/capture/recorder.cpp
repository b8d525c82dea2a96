#include "capture/recorder.h"

#include <poll.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "capture/attachment.h"
#include "capture/child.h"
#include "capture/doorbell.h"
#include "capture/finishing.h"
#include "capture/live_segment.h"
#include "capture/machine.h"
#include "capture/output_place.h"
#include "capture/program_capture.h"
#include "capture/recording_clock.h"
#include "capture/remarks.h"
#include "capture/save_schedule.h"
#include "capture/save_shelf.h"

namespace weft {
namespace {

constexpr std::int64_t kMillisecond = 1'000'000;
constexpr std::int64_t kFlushInterval = 100 * kMillisecond;
// How long a command that was told to end is still recorded.
constexpr std::int64_t kGrace = 5000 * kMillisecond;
constexpr std::int64_t kNever = INT64_MAX;

std::string_view name_of(ring::WhenFull mode) {
  return mode == ring::WhenFull::discard ? "discard"
         : mode == ring::WhenFull::block ? "block"
                                         : "overwrite";
}

class Recorder {
 public:
  explicit Recorder(const RecordOptions& options)
      : options_(options),
        account_(Account::find(options.user)),
        attachment_(options.attaches() ? std::make_unique<Attachment>(options, account_) : nullptr),
        manifest_(first_manifest()),
        segment_(options, segment_place(), manifest_.clock),
        child_(fork_command()),
        output_(options.output),
        doorbell_(segment_->header()),
        schedule_(*segment_),
        shelf_(output_.path(), options.max_size) {
    const std::string& directory = output_.directory();
    segment_->set_recording(directory);
    manifest_.segment =
        fmt::format("{}/{}", attachment_ ? attachment_->public_directory() : ring::kSharedDirectory,
                    segment_name(segment_->layout().token));
    write_manifest(directory, manifest_);
    const std::uint64_t share =
        disk_share(manifest_.max_size, options.records_programs(), options.kernel.wanted());
    if (options.records_programs()) program_.emplace(*segment_, directory, manifest_, share);
    if (options.kernel.wanted()) {
      kernel_.emplace(options.kernel,
                      KernelCapture::Plan{manifest_.clock.name, options.is_flight_recorder(), share,
                                          directory + kKernelSpool});
    }
  }

  RecordResult run() {
    if (kernel_) kernel_->start(child_ ? child_->pid() : 0);
    if (attachment_) attachment_->request(segment_->layout().token);
    if (child_) child_->run();
    output_.keep();
    const std::int64_t start = monotonic_ns();
    if (options_.duration_ns)
      duration_ends_ = start + std::min(*options_.duration_ns, kNever - start);
    next_flush_ = start + kFlushInterval;
    while (!has_ended()) {
      work();
      wait();
      handle_signals();
    }
    finish();
    return result_;
  }

 private:
  Manifest first_manifest() const {
    // A flight recorder's saves and its final recording share the budget.
    const std::uint64_t max_size =
        options_.is_flight_recorder() ? options_.max_size / 2 : options_.max_size;
    return {.command = options_.command,
            .host = host_name(),
            .boot_id = boot_id(),
            .cpu_count = possible_cpu_count(),
            .clock = start_clock(options_.clock),
            .has_programs = options_.records_programs(),
            .when_full = std::string(name_of(options_.program.when_full)),
            .max_size = max_size};
  }

  LiveSegment::Place segment_place() const {
    if (attachment_)
      return {attachment_->shared_directory(), attachment_->uid(), attachment_->cpus()};
    return {ring::kSharedDirectory, account_.uid, allowed_cpus(0)};
  }

  // Before any thread exists, so that the child may allocate.
  std::unique_ptr<Child> fork_command() const {
    if (options_.command.empty()) return nullptr;
    const bool joins =
        options_.records_programs() && (!attachment_ || attachment_->shares_our_directory());
    return std::make_unique<Child>(options_.command, joins ? segment_->path() : "", account_,
                                   signals_);
  }

  bool has_ended() {
    const std::int64_t now = monotonic_ns();
    if (now >= duration_ends_) {
      duration_ends_ = kNever;
      duration_passed_ = true;
      ask_to_end(SIGTERM, true);
    }
    if (child_) return child_->status().has_value() || now >= give_up_at_;
    return give_up_at_ != kNever || (attachment_ && attachment_->all_ended());
  }

  // The command's last events are worth waiting for, unless the user asks twice.
  void ask_to_end(int signal, bool pass_on) {
    if (child_ && pass_on) child_->signal(signal);
    const std::int64_t now = monotonic_ns();
    const bool asked_before = give_up_at_ != kNever;
    // timeout(1) and service managers send one signal to the process and another to its group.
    if (asked_before && now < give_up_at_ - kGrace + 200 * kMillisecond) return;
    give_up_at_ = asked_before ? now : now + kGrace;
    ending_signal_ = signal;
  }

  void handle_signals() {
    while (const std::optional<Signals::Received> signal = signals_.next()) {
      if (signal->number == SIGUSR1 && options_.is_flight_recorder()) {
        schedule_.request_by_signal();
      } else if (signal->number == SIGUSR1) {
        tell_user("SIGUSR1 saves only a flight recorder (--when-full overwrite)");
      } else if (signal->number != SIGCHLD) {
        ask_to_end(signal->number, !signal->from_terminal);
      }
    }
  }

  void work() {
    const std::int64_t now = monotonic_ns();
    const bool flush = now >= next_flush_;
    if (flush) next_flush_ = now + kFlushInterval;
    warming_ = segment_.warm_up();
    if (program_) program_->service(flush);
    if (options_.is_flight_recorder()) {
      save_if_due(false);
    } else if (now - manifest_.clock.anchor_mono_ns >= clock_baseline_) {
      clock_baseline_ *= 16;
      improve_clock();
    }
    report_failure();
  }

  void wait() {
    const std::int64_t until = std::min({next_flush_, duration_ends_, give_up_at_});
    const std::int64_t wait_ns =
        warming_ ? 0
                 : std::clamp<std::int64_t>(until - monotonic_ns(), 0,
                                            schedule_.wait_ns().value_or(kNever));
    const timespec timeout{0, wait_ns};
    pollfd descriptors[] = {{doorbell_.fd(), POLLIN, 0}, {signals_.fd(), POLLIN, 0}};
    ::ppoll(descriptors, 2, &timeout, nullptr);
    if (descriptors[0].revents != 0) doorbell_.acknowledge();
  }

  // Keeps the times of an unfinished recording good, should the recorder be killed.
  void improve_clock() {
    refine_clock(manifest_.clock);
    try {
      write_manifest(output_.directory(), manifest_);
      if (program_) program_->clock_changed();
    } catch (const SystemError&) {
      // A full disk is reported when it costs an event.
    }
  }

  void report_failure() {
    std::optional<std::string> failure = program_ ? program_->failure() : std::nullopt;
    if (!failure && kernel_) failure = kernel_->failure();
    if (!failure || std::exchange(result_.failed, true)) return;
    tell_user(
        fmt::format("{}\nWhat was written is kept, and later events are counted as lost. Free some "
                    "space, record elsewhere with -o, or set --max-size.",
                    *failure));
  }

  void save_if_due(bool last) {
    schedule_.collect();
    const std::optional<SaveSchedule::Save> save = schedule_.due(last);
    if (!save) return;
    try {
      write_save(*save);
      result_.saves = save->number;
      result_.merged_triggers += save->merged;
      schedule_.done(*save, true);
    } catch (const Error& error) {
      shelf_.abandon();
      tell_user(fmt::format("save {} failed: {}", save->number, error.what()));
      schedule_.done(*save, false);
    }
  }

  void write_save(const SaveSchedule::Save& save) {
    refine_clock(manifest_.clock);
    Manifest manifest = manifest_;
    manifest.save_number = save.number;
    manifest.trigger = save.trigger;
    manifest.merged_triggers = save.merged;
    const std::string draft = shelf_.begin();
    // The program's rings go first: they are overwritten soonest.
    Totals totals = program_ ? program_->write_history(draft, manifest) : Totals{};
    if (kernel_) {
      kernel_->snapshot();
      totals +=
          write_kernel_events(*kernel_, options_.writes_plain_dat() ? draft : draft + kKernelFile,
                              manifest.clock, totals);
    }
    if (!options_.writes_plain_dat()) write_finished_manifest(draft, manifest, totals);
    account_.give(draft);
    shelf_.finish(save.number);
  }

  void finish() {
    if (options_.is_flight_recorder()) save_if_due(true);
    if (kernel_) kernel_->stop();
    refine_clock(manifest_.clock);
    if (program_) finish_programs();
    if (kernel_) finish_kernel();
    report_failure();
    if (options_.writes_plain_dat()) {
      remove_tree(output_.directory());
    } else {
      write_finished_manifest(output_.directory(), manifest_, result_.totals);
    }
    account_.give(output_.path());

    if (child_ && !child_->status()) {
      result_.remarks.push_back(
          fmt::format("{} (pid {}) did not end when told to, and runs on unrecorded",
                      options_.command[0], child_->pid()));
    }
    if (child_ && !duration_passed_)
      result_.command_status = child_->status().value_or(128 + ending_signal_);
  }

  void finish_programs() {
    const Totals totals = program_->finish();
    result_.totals += totals;
    result_.remarks = remarks_on_selection(options_, *segment_, program_->catalog(), totals);
    if (program_->failure()) return;
    const std::uint64_t size = tree_size(output_.directory() + kUserDirectory);
    for (std::string& remark :
         remarks_on_losses(totals, segment_->layout(), segment_.ring_memory(), size)) {
      result_.remarks.push_back(std::move(remark));
    }
  }

  void finish_kernel() {
    const std::string path =
        options_.writes_plain_dat() ? output_.path() : output_.directory() + kKernelFile;
    const Totals totals = write_kernel_events(*kernel_, path, manifest_.clock, result_.totals);
    result_.totals += totals;
    remove_tree(output_.directory() + kKernelSpool);
    if (totals.all_lost() != 0 && !options_.is_flight_recorder() && options_.max_size == 0 &&
        options_.kernel.max_kb_per_cpu == 0) {
      result_.remarks.push_back(
          fmt::format("{} kernel events lost: a buffer was full\nA larger -b would have held them; "
                      "-r lets weft drain sooner.",
                      format_count(totals.all_lost())));
    }
  }

  const RecordOptions& options_;
  const Signals signals_;
  const Account account_;
  const std::unique_ptr<Attachment> attachment_;
  Manifest manifest_;
  LiveSegment segment_;
  const std::unique_ptr<Child> child_;
  OutputPlace output_;
  Doorbell doorbell_;
  SaveSchedule schedule_;
  SaveShelf shelf_;
  std::optional<ProgramCapture> program_;
  std::optional<KernelCapture> kernel_;

  std::int64_t next_flush_ = 0;
  std::int64_t clock_baseline_ = kFlushInterval;
  std::int64_t duration_ends_ = kNever;
  std::int64_t give_up_at_ = kNever;
  int ending_signal_ = 0;
  bool duration_passed_ = false;
  bool warming_ = false;
  RecordResult result_;
};

}  // namespace

RecordResult record(const RecordOptions& options) {
  return Recorder(options).run();
}

}  // namespace weft
