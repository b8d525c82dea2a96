// Program events as a source.

#include "capture/source.h"

#include <unistd.h>

#include <algorithm>

#include "capture/programs/live_programs.h"
#include "capture/programs/recover.h"
#include "capture/programs/remarks.h"
#include "capture/programs/urgency.h"
#include "capture/segment/absences.h"
#include "capture/session/disk_reserve.h"
#include "capture/session/finishing.h"
#include "capture/session/output_place.h"
#include "capture/session/recording_clock.h"
#include "capture/session/subjects.h"

namespace weft {
namespace {

constexpr std::uint64_t kBallastSize = 32 << 10;

std::size_t thread_history(const SegmentFile& segment, std::uint64_t max_size) {
  const std::uint64_t most = longest_thread_history(segment);
  constexpr std::uint64_t kLineSize = 128;
  if (max_size != 0) return std::min(most, threads_share(max_size) / kLineSize);
  return segment.layout().when_full == ring::WhenFull::overwrite ? most : 0;
}

// A flight recorder has no drain of its own, but one for each copy of its history.
class DrainedPrograms : public ActiveSource {
 public:
  bool holds_triggers() const final { return true; }
  // Other sources may take seconds to stop, and nothing is drained meanwhile.
  void stop() final { segment_->close(); }
  void last_look() final { urgency_.relax(); }

 protected:
  DrainedPrograms(const Stage& stage, std::uint64_t max_size)
      : stage_(stage), threads_(*segment_, thread_history(*segment_, max_size)) {}

  std::uint64_t now() const { return static_cast<std::uint64_t>(now_on(manifest_.clock)); }
  Drain drain_into(PacketSink& sink) {
    return {*segment_, catalog_, sink, static_cast<std::uint64_t>(manifest_.clock.anchor),
            [this] { return now(); }};
  }
  void keep_up(Drain& drain, bool flush) {
    urgency_.update(drain.is_behind());
    drain.run(flush ? Drain::Reach::everything : Drain::Reach::full_subbuffers);
  }

  const Stage& stage_;
  const Manifest& manifest_ = stage_.subjects.manifest();
  LiveSegment& segment_ = stage_.subjects.segment();
  Catalog catalog_{*segment_};
  ThreadLog threads_;
  std::optional<Drain> drain_;
  Urgency urgency_;
};

class RecordedPrograms final : public DrainedPrograms {
 public:
  RecordedPrograms(const Stage& stage, const ToDisk& disk)
      : DrainedPrograms(stage, disk_share(stage.subjects.manifest())), directory_(disk.directory) {
    hold_ballast(directory_ + kBallastFile, kBallastSize);
    if (!stage.options.is_flight_recorder()) open_trace();
  }

  void service(bool flush) override {
    log_threads(flush);
    if (drain_) keep_up(*drain_, flush);
  }
  std::optional<std::string> failure() const override {
    return trace_ ? trace_->failure() : std::nullopt;
  }
  void clock_changed() override {
    if (trace_) trace_->write_metadata();
  }

  void snapshot(Snapshot& snapshot) override {
    UserTrace trace(snapshot.directory, snapshot.manifest, budget_);
    drain_into(trace).run(Drain::Reach::final);
    threads_.update(false);
    replace_threads(snapshot.directory, threads_.recent());
    snapshot.totals += finish_or_throw(trace);
  }

  void finish(Outcome& outcome) override {
    const Totals totals = write_last_events();
    std::optional<std::uint64_t> bytes;
    if (!failure()) bytes = tree_size(directory_ + kUserDirectory);
    account_for_programs(stage_, totals, catalog_, &threads_, bytes, outcome);
  }

 private:
  void open_trace() { drain_.emplace(drain_into(trace_.emplace(directory_, manifest_, budget_))); }

  void log_threads(bool look) {
    const std::vector<ThreadRecord> records = threads_.update(look);
    if (!trace_ || trace_->failure() || records.empty()) return;
    try {
      if (threads_.take_trimmed()) {
        replace_threads(directory_, threads_.recent());
      } else {
        append_threads(directory_, records);
      }
    } catch (const SystemError& error) {
      trace_->note_failure(error.what());
    }
  }

  // A flight recorder throws if the disk fails, and `recover` can go on from there.
  Totals write_last_events() try {
    log_threads(false);
    const bool only_in_memory = !trace_;
    if (only_in_memory) {
      ::unlink((directory_ + kBallastFile).c_str());
      replace_threads(directory_, threads_.recent());
      open_trace();
    }
    drain_->run(Drain::Reach::final);
    ::unlink((directory_ + kBallastFile).c_str());
    return only_in_memory ? finish_or_throw(*trace_) : trace_->finish();
  } catch (const Error& error) {
    segment_.leave_for_recovery();
    fail(
        "{}\nThe history is still in memory. Make room, or move the recording to another disk, "
        "and then run `weft recover {}`.",
        error.what(), stage_.options.output);
  }

  const std::string& directory_;
  const std::uint64_t budget_ = streams_share(disk_share(manifest_));
  std::optional<UserTrace> trace_;
};

class SentPrograms final : public DrainedPrograms, private PacketSink {
 public:
  SentPrograms(const Stage& stage, const ToRecorder& recorder)
      : DrainedPrograms(stage, 0), recorder_(recorder) {
    if (!stage.options.is_flight_recorder()) drain_.emplace(drain_into(*this));
  }

  void service(bool flush) override {
    if (!drain_) return void(threads_.update(flush));
    if (flush && recorder_.is_live) drain_->publish_floor(now());
    recorder_.sink.threads(threads_.update(flush));
    keep_up(*drain_, flush);
  }

  void snapshot(Snapshot& snapshot) override {
    send_all();
    snapshot.totals += totals_;
  }

  void finish(Outcome& outcome) override {
    send_all();
    account_for_programs(stage_, totals_, catalog_, &threads_, bytes_, outcome);
  }

 private:
  void send_all() {
    if (drain_) {
      recorder_.sink.threads(threads_.update(false));
      return drain_->run(Drain::Reach::final);
    }
    totals_ = {};
    drain_into(*this).run(Drain::Reach::final);
    threads_.update(false);
    recorder_.sink.threads(threads_.recent());
  }

  void describe(const Catalog& catalog) override {
    if (catalog.has_other_namespaces() && !std::exchange(told_of_namespaces_, true))
      recorder_.sink.joined_from_other_namespace();
    for (; described_ < catalog.order().size(); ++described_) {
      const std::uint32_t id = catalog.order()[described_];
      recorder_.sink.describe(id, catalog.descriptions().at(id));
    }
  }

  void append(RingId ring, const PacketContent& packet) override {
    // A recorder takes one ring for each CPU.
    if (ring.ring >= SegmentFile::kFirstAnnexRing) ring.cpu = kNoCpu;
    recorder_.sink.packet(ring, packet);
    totals_ += packet.totals();
    bytes_ += packet.size;
  }

  const ToRecorder& recorder_;
  std::size_t described_ = 0;  // of the catalog
  bool told_of_namespaces_ = false;
  Totals totals_;
  std::uint64_t bytes_ = 0;
};

class RecoveredPrograms final : public ActiveSource {
 public:
  explicit RecoveredPrograms(const ToRecovery& recovery) : recovery_(recovery) {}

  void finish(Outcome& outcome) override {
    if (!recovery_.manifest.has_programs) return;
    outcome.totals += recover_program_events(recovery_.segment, recovery_.directory,
                                             recovery_.manifest, disk_share(recovery_.manifest));
    if (recovery_.segment != nullptr) return outcome.add(remarks_on_absences(*recovery_.segment));
    outcome.remarks.push_back(fmt::format(
        "{}\nSo the events that were still in memory are missing, and marked as a loss of unknown "
        "size.",
        recovery_.why_no_segment.value_or("")));
  }

 private:
  const ToRecovery& recovery_;
};

}  // namespace

extern const SourceKind kProgramSource{
    .is_wanted = [](const RecordOptions& options) { return options.records_programs(); },
    .record = make_source<RecordedPrograms>,
    .send = make_source<SentPrograms>,
    .show = make_source<LivePrograms>,
    .recover = make_source<RecoveredPrograms>};

}  // namespace weft
