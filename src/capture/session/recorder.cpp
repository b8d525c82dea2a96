#include "capture/session/recorder.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "capture/session/finishing.h"
#include "capture/peers/join_peers.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "capture/peers/peer_set.h"
#include "capture/programs/program_capture.h"
#include "capture/session/recording_clock.h"
#include "capture/programs/remarks.h"
#include "capture/session/save_schedule.h"
#include "capture/session/save_shelf.h"
#include "capture/session/subjects.h"
#include "capture/session/wall_watch.h"
#include "recording/contents.h"

namespace weft {
namespace {

constexpr std::int64_t kFlushInterval = 100 * kMillisecond;
constexpr std::int64_t kNever = INT64_MAX;

class Recorder {
 public:
  Recorder(const RecordOptions& options, const PeerMaker& make_peer)
      : options_(options),
        subjects_(options),
        manifest_(subjects_.manifest()),
        segment_(subjects_.segment()),
        output_(options.output, options.replace),
        schedule_(*segment_),
        shelf_(output_.path(), options) {
    const std::string& directory = output_.directory();
    segment_->set_recording(directory);
    manifest_.segment = subjects_.public_segment_path();
    write_manifest(directory, manifest_);
    const std::uint64_t share =
        disk_share(manifest_.max_size, options.records_programs(), options.kernel.wanted());
    if (options.records_programs()) program_.emplace(*segment_, directory, manifest_, share);
    if (options.kernel.wanted()) {
      kernel_.emplace(options.kernel,
                      KernelCapture::Plan{manifest_.clock.name, options.is_flight_recorder(), share,
                                          directory + kKernelSpool});
    }
    if (!options.peers.empty()) peers_.emplace(options, manifest_, directory, make_peer, pause());
  }

  RecordResult run() {
    if (kernel_) kernel_->start(subjects_.command_pid());
    if (peers_) peers_->start(pause());
    subjects_.start();
    output_.keep();
    next_flush_ = monotonic_ns() + kFlushInterval;
    while (!has_ended()) {
      work();
      wait();
    }
    finish();
    return result_;
  }

 private:
  bool has_ended() {
    return subjects_.has_ended() ||
           (!options_.records_this_machine() && peers_ && peers_->all_ended());
  }

  // Waits for peers until a signal comes that is no echo of an earlier one.
  PeerSet::Pause pause(bool for_save = false) {
    return [this, for_save, last = subjects_.last_interrupted_at()] {
      sleep(kMillisecond);
      // The first signal during a save only ends the recording.
      const std::int64_t allowed =
          for_save && last == 0 ? subjects_.interrupted_at().value_or(0) : last;
      return subjects_.last_interrupted_at() <= allowed + Subjects::kEcho;
    };
  }

  void work() {
    const std::int64_t now = monotonic_ns();
    const bool flush = now >= next_flush_;
    if (flush) next_flush_ = now + kFlushInterval;
    warming_ = segment_.warm_up();
    if (program_) program_->service(flush);
    if (peers_) peers_->service();
    if (options_.is_flight_recorder()) {
      save_if_due(false);
    } else if (now - manifest_.clock.anchor_mono_ns >= clock_baseline_) {
      clock_baseline_ *= 16;
      improve_clock();
    }
    report_failure();
  }

  void wait() {
    const std::int64_t ns =
        std::min(next_flush_ - monotonic_ns(), schedule_.wait_ns().value_or(kNever));
    sleep(warming_ ? 0 : ns);
  }

  void sleep(std::int64_t ns) {
    std::vector<pollfd> also{wall_.descriptor()};
    if (subjects_.wait(ns, also).asked_to_save) schedule_.request_by_signal();
    if (wall_.check(manifest_.clock)) improve_clock();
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
    if (!is_directory(output_.directory())) {
      return tell_user(
          fmt::format("{} was moved or removed while it was being recorded\nLater events are lost.",
                      options_.output));
    }
    tell_user(
        fmt::format("{}\nWhat was written is kept, and later events are counted as lost. Free some "
                    "space, record elsewhere with -o, or set --max-size.",
                    *failure));
  }

  void save_if_due(bool last) {
    schedule_.collect(manifest_.clock);
    for (const std::string& trigger : peers_ ? peers_->take_triggers() : std::vector<std::string>())
      schedule_.request_by_peer(trigger);
    std::optional<SaveSchedule::Save> save = schedule_.due(last);
    if (!save) return;
    save->number = shelf_.free_number(save->number);
    try {
      write_save(*save);
      schedule_.done(*save, true);
    } catch (const Error& error) {
      if (peers_) peers_->finish_save(pause(true));
      shelf_.abandon();
      tell_user(fmt::format("save {} failed: {}", save->number, error.what()));
      ++failed_saves_;
      schedule_.done(*save, false);
    }
  }

  void write_save(const SaveSchedule::Save& save) {
    refine_clock(manifest_.clock);
    if (kernel_) kernel_->calibrate(manifest_.clock);
    Manifest manifest = manifest_;
    manifest.save_number = save.number;
    manifest.trigger = save.trigger;
    manifest.merged_triggers = save.merged;
    const std::string draft = shelf_.begin();
    if (peers_) peers_->ask_for_save(draft, save.number);
    // The program's rings go first: they are overwritten soonest.
    Totals totals = program_ ? program_->write_history(draft, manifest) : Totals{};
    const bool is_late = save.may_lack_trigger(totals);
    if (is_late) manifest.trigger += ", whose events may have been overwritten since";
    if (kernel_) {
      kernel_->snapshot();
      totals +=
          write_kernel_events(*kernel_, options_.writes_plain_dat() ? draft : draft + kKernelFile,
                              manifest.clock, totals);
    }
    if (peers_) {
      for (const std::string& remark :
           join_peers(draft, manifest.clock, peers_->finish_save(pause(true))))
        tell_user(remark);
    }
    if (!options_.writes_plain_dat()) write_finished_manifest(draft, manifest, totals);
    if (kernel_ || peers_) {
      schedule_.note_unwatched_history(monotonic_ns() - manifest.clock.anchor_mono_ns -
                                       overwritten_for_ns(draft));
    }
    subjects_.account().give(draft);
    shelf_.finish(save);
    if (is_late) ++late_saves_;
  }

  void finish() {
    subjects_.close();
    if (options_.is_flight_recorder()) save_if_due(true);
    if (peers_) stop_peers(*peers_);
    if (kernel_) kernel_->stop();
    refine_clock(manifest_.clock);
    if (kernel_) kernel_->calibrate(manifest_.clock);
    if (program_) finish_programs();
    if (kernel_) finish_kernel();
    report_failure();
    if (peers_) finish_peers(*peers_);
    if (options_.writes_plain_dat()) {
      remove_recording(output_.directory());
    } else {
      write_finished_manifest(output_.directory(), manifest_, result_.totals);
    }
    for (const PeerSummary& peer : result_.peers) result_.totals += peer.totals;
    result_.lost_uncounted |= result_.totals.off_gaps != 0;
    subjects_.account().give(output_.path());
    result_.saves = shelf_.summary();
    if (failed_saves_ != 0)
      result_.remarks.push_back(fmt::format("{} of the saves failed", format_count(failed_saves_)));
    if (late_saves_ != 0) result_.remarks.push_back(remark_on_late_saves(late_saves_));
    result_.command_status = subjects_.status();
  }

  // The host's kernel events should span a guest's, to show when its vCPUs ran.
  void stop_peers(PeerSet& peers) {
    peers.ask_to_stop();
    const auto is_guest = [](const PeerOptions& peer) { return peer.via.empty(); };
    if (!kernel_ || std::none_of(options_.peers.begin(), options_.peers.end(), is_guest)) return;
    const std::int64_t until =
        monotonic_ns() + (options_.is_flight_recorder() ? 500 : 5000) * kMillisecond;
    while (!peers.all_ended() && monotonic_ns() < until) {
      if (program_) program_->service(false);
      sleep(kMillisecond);
    }
  }

  void finish_peers(PeerSet& peers) {
    result_.peers = peers.finish(pause());
    result_.failed |= peers.has_failed_to_write();
    for (const PeerSummary& peer : result_.peers)
      result_.lost_uncounted |= !peer.record.ended_early.empty();
    for (std::string& remark : join_summaries(output_.directory(), manifest_.clock, result_.peers))
      result_.remarks.push_back(std::move(remark));
  }

  Totals write_last_events() {
    try {
      return program_->finish();
    } catch (const Error& error) {
      segment_.leave_for_recovery();
      fail(
          "{}\nThe history is still in memory. Make room, or move the recording to another disk, "
          "and then run `weft recover {}`.",
          error.what(), options_.output);
    }
  }

  void finish_programs() {
    const Totals totals = write_last_events();
    result_.lost_uncounted = segment_->absences().count != 0;
    result_.totals += totals;
    result_.remarks = remarks_on_selection(options_, *segment_, program_->catalog(), totals);
    if (auto remark = program_->threads().remark_on_forgotten(totals.lowest))
      result_.remarks.push_back(std::move(*remark));
    if (program_->failure()) return;
    const std::uint64_t size = tree_size(output_.directory() + kUserDirectory);
    for (std::string& remark :
         remarks_on_losses(totals, segment_->layout(), segment_.ring_memory(), size)) {
      result_.remarks.push_back(std::move(remark));
    }
  }

  void finish_kernel() {
    const std::string path =
        options_.writes_plain_dat() ? vacated(output_.path()) : output_.directory() + kKernelFile;
    const Totals totals = write_last_kernel_events(*kernel_, path, manifest_.clock, result_.totals);
    result_.totals += totals;
    remove_tree(output_.directory() + kKernelSpool);
    if (totals.all_lost() != 0 && !kernel_->failure() && !options_.is_flight_recorder() &&
        options_.max_size == 0 && options_.kernel.max_kb_per_cpu == 0) {
      result_.remarks.push_back(
          fmt::format("{} kernel events lost: a buffer was full\nA larger -b would have held them; "
                      "-r lets weft drain sooner.",
                      format_count(totals.all_lost())));
    }
  }

  const RecordOptions& options_;
  Subjects subjects_;
  Manifest& manifest_;
  LiveSegment& segment_;
  OutputPlace output_;
  SaveSchedule schedule_;
  SaveShelf shelf_;
  WallWatch wall_{manifest_.clock};
  std::optional<ProgramCapture> program_;
  std::optional<KernelCapture> kernel_;
  std::optional<PeerSet> peers_;

  std::int64_t next_flush_ = 0;
  std::int64_t clock_baseline_ = kFlushInterval;
  bool warming_ = false;
  std::uint64_t failed_saves_ = 0;
  std::uint64_t late_saves_ = 0;
  RecordResult result_;
};

}  // namespace

RecordResult record(const RecordOptions& options, const PeerMaker& make_peer) {
  return Recorder(options, make_peer).run();
}

}  // namespace weft
