#include "capture/session/recorder.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "capture/programs/remarks.h"
#include "capture/session/finishing.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "capture/session/recording_clock.h"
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
        shelf_(output_.path(), options),
        stage_{options, subjects_, make_peer, [this](bool for_save) { return pause(for_save); }} {
    segment_->set_recording(disk_.directory);
    manifest_.segment = subjects_.public_segment_path();
    write_manifest(disk_.directory, manifest_);
    sources_.open(&SourceKind::record, stage_, disk_);
  }

  RecordResult run() {
    for (const auto& source : sources_) source->start();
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
           (!options_.records_this_machine() && !sources_.any_is_pending());
  }

  // Waits for peers until a signal comes that is no echo of an earlier one.
  Pause pause(bool for_save) {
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
    for (const auto& source : sources_) source->service(flush);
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
      for (const auto& source : sources_) source->clock_changed();
    } catch (const SystemError&) {
      // A full disk is reported when it costs an event.
    }
  }

  void report_failure() {
    const std::optional<std::string> failure = sources_.failure();
    if (!failure || std::exchange(has_told_of_failure_, true)) return;
    result_.failed = true;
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
    for (const auto& source : sources_) {
      for (const std::string& trigger : source->take_triggers()) schedule_.request_by_peer(trigger);
    }
    std::optional<SaveSchedule::Save> save = schedule_.due(last);
    if (!save) return;
    save->number = shelf_.free_number(save->number);
    try {
      write_save(*save);
      schedule_.done(*save, true);
    } catch (const Error& error) {
      for (const auto& source : sources_) source->abandon_snapshot();
      shelf_.abandon();
      tell_user(fmt::format("save {} failed: {}", save->number, error.what()));
      ++failed_saves_;
      schedule_.done(*save, false);
    }
  }

  void write_save(const SaveSchedule::Save& save) {
    refine_clock(manifest_.clock);
    sources_.calibrate(manifest_.clock);
    const Ending ending{now_on(manifest_.clock), save.slowest_ns};
    const std::string draft = shelf_.begin();
    Snapshot snapshot{draft, manifest_};
    Manifest& manifest = snapshot.manifest;
    manifest.save_number = save.number;
    manifest.trigger = save.trigger;
    manifest.merged_triggers = save.merged;
    for (const auto& source : sources_) source->begin_snapshot(snapshot);
    bool is_late = false;
    for (const auto& source : sources_) {
      source->snapshot(snapshot);
      is_late |= source->holds_triggers() && save.may_lack_trigger(snapshot.totals);
    }
    if (is_late) manifest.trigger += ", whose events may have been overwritten since";
    if (!options_.writes_plain_dat())
      write_finished_manifest(draft, manifest, snapshot.totals, ending);
    if (!sources_.all_outlast_triggers()) {
      schedule_.note_unwatched_history(monotonic_ns() - manifest.clock.anchor_mono_ns -
                                       overwritten_for_ns(draft));
    }
    subjects_.account().give(draft);
    shelf_.finish(save);
    if (is_late) ++late_saves_;
  }

  void finish() {
    const Ending ending{now_on(manifest_.clock)};
    for (const auto& source : sources_) source->last_look();
    subjects_.close();
    if (options_.is_flight_recorder()) save_if_due(true);
    for (const auto& source : sources_) go_on_for(*source, source->ask_to_stop());
    for (const auto& source : sources_) source->stop();
    refine_clock(manifest_.clock);
    sources_.calibrate(manifest_.clock);
    for (const auto& source : sources_) source->finish(result_);
    report_failure();
    if (options_.writes_plain_dat()) {
      remove_recording(output_.directory());
    } else {
      write_finished_manifest(output_.directory(), manifest_, result_.totals, ending);
    }
    for (const PeerSummary& peer : result_.peers) result_.totals += peer.totals;
    result_.lost_uncounted |= result_.totals.off_gaps != 0;
    subjects_.account().give(output_.path());
    result_.saves = shelf_.summary();
    result_.slowest_save = shelf_.slowest();
    if (failed_saves_ != 0)
      result_.remarks.push_back(fmt::format("{} of the saves failed", format_count(failed_saves_)));
    if (late_saves_ != 0) result_.remarks.push_back(remark_on_late_saves(late_saves_));
    result_.command_status = subjects_.status();
  }

  void go_on_for(const ActiveSource& pending, std::int64_t ns) {
    for (const std::int64_t until = monotonic_ns() + ns;
         pending.is_pending() && monotonic_ns() < until; sleep(kMillisecond)) {
      for (const auto& source : sources_) {
        if (source.get() != &pending) source->service(false);
      }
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
  const Stage stage_;
  const ToDisk disk_{output_.directory(), output_.path()};
  Sources sources_;

  std::int64_t next_flush_ = 0;
  std::int64_t clock_baseline_ = kFlushInterval;
  bool warming_ = false;
  bool has_told_of_failure_ = false;
  std::uint64_t failed_saves_ = 0;
  std::uint64_t late_saves_ = 0;
  RecordResult result_;
};

}  // namespace

RecordResult record(const RecordOptions& options, const PeerMaker& make_peer) {
  return Recorder(options, make_peer).run();
}

}  // namespace weft
