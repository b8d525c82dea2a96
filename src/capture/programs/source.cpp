// Program events as a source.

#include "capture/source.h"

#include "capture/programs/live_programs.h"
#include "capture/programs/program_capture.h"
#include "capture/programs/remarks.h"
#include "capture/segment/absences.h"
#include "capture/session/finishing.h"
#include "capture/session/output_place.h"
#include "capture/session/recording_clock.h"
#include "capture/session/subjects.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

class ProgramSource : public ActiveSource {
 public:
  bool holds_triggers() const final { return true; }

 protected:
  explicit ProgramSource(const Stage& stage)
      : options_(stage.options),
        manifest_(stage.subjects.manifest()),
        segment_(stage.subjects.segment()) {}

  // `bytes` is what the events took, or nothing if the disk is to blame for their losses.
  void account_for(const Totals& totals, const Catalog& catalog, const ThreadLog* threads,
                   std::optional<std::uint64_t> bytes, Outcome& outcome) const {
    outcome.totals += totals;
    outcome.lost_uncounted |= segment_->absences().count != 0;
    outcome.add(remarks_on_selection(options_, *segment_, catalog, totals));
    if (auto remark = threads ? threads->remark_on_forgotten(totals.lowest) : std::nullopt)
      outcome.remarks.push_back(std::move(*remark));
    if (bytes)
      outcome.add(remarks_on_losses(totals, segment_->layout(), segment_.ring_memory(), *bytes));
  }

  const RecordOptions& options_;
  const Manifest& manifest_;
  LiveSegment& segment_;
};

class RecordedPrograms final : public ProgramSource {
 public:
  RecordedPrograms(const Stage& stage, const ToDisk& disk)
      : ProgramSource(stage),
        directory_(disk.directory),
        capture_(*segment_, directory_, manifest_, disk_share(manifest_)) {}

  void service(bool flush) override { capture_.service(flush); }
  std::optional<std::string> failure() const override { return capture_.failure(); }
  void clock_changed() override { capture_.clock_changed(); }
  void snapshot(Snapshot& snapshot) override {
    snapshot.totals += capture_.write_history(snapshot.directory, snapshot.manifest);
  }

  void finish(Outcome& outcome) override {
    const Totals totals = write_last_events();
    std::optional<std::uint64_t> bytes;
    if (!failure()) bytes = tree_size(directory_ + kUserDirectory);
    account_for(totals, capture_.catalog(), &capture_.threads(), bytes, outcome);
  }

 private:
  Totals write_last_events() {
    try {
      return capture_.finish();
    } catch (const Error& error) {
      segment_.leave_for_recovery();
      fail(
          "{}\nThe history is still in memory. Make room, or move the recording to another disk, "
          "and then run `weft recover {}`.",
          error.what(), options_.output);
    }
  }

  const std::string directory_;
  ProgramCapture capture_;
};

class SentPrograms final : public ProgramSource, private PacketSink {
 public:
  SentPrograms(const Stage& stage, const ToRecorder& recorder)
      : ProgramSource(stage),
        recorder_(recorder),
        catalog_(*segment_),
        threads_(*segment_, options_.is_flight_recorder() ? longest_thread_history(*segment_) : 0) {
    if (!options_.is_flight_recorder()) drain_.emplace(new_drain());
  }

  void service(bool flush) override {
    if (!drain_) return void(threads_.update(flush));
    if (flush && recorder_.is_live) drain_->publish_floor(now());
    recorder_.sink.threads(threads_.update(flush));
    drain_->run(flush ? Drain::Reach::everything : Drain::Reach::full_subbuffers);
  }

  void snapshot(Snapshot& snapshot) override {
    send_all();
    snapshot.totals += totals_;
  }

  void stop() override { segment_->close(); }

  void finish(Outcome& outcome) override {
    send_all();
    account_for(totals_, catalog_, &threads_, bytes_, outcome);
  }

 private:
  std::uint64_t now() const { return static_cast<std::uint64_t>(now_on(manifest_.clock)); }

  Drain new_drain() {
    return {*segment_, catalog_, *this, static_cast<std::uint64_t>(manifest_.clock.anchor),
            [this] { return now(); }};
  }

  void send_all() {
    if (drain_) {
      recorder_.sink.threads(threads_.update(false));
      return drain_->run(Drain::Reach::final);
    }
    totals_ = {};
    new_drain().run(Drain::Reach::final);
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

  const ToRecorder recorder_;
  Catalog catalog_;
  ThreadLog threads_;
  std::optional<Drain> drain_;  // unless it is a flight recorder
  std::size_t described_ = 0;   // of the catalog
  bool told_of_namespaces_ = false;
  Totals totals_;
  std::uint64_t bytes_ = 0;
};

class ShownPrograms final : public ProgramSource {
 public:
  ShownPrograms(const Stage& stage, ToReader& reader)
      : ProgramSource(stage),
        feed_(*segment_, manifest_, options_.attaches(), reader.clock,
              reader.timeline.parts.emplace_back().trace) {
    reader.feeds.push_back(&feed_);
    reader.gains_types = true;
  }

  void service(bool flush) override {
    if (!flush) feed_.read_ahead();
  }
  void stop() override { segment_->close(); }
  void finish(Outcome& outcome) override {
    account_for(feed_.totals(), feed_.catalog(), nullptr, feed_.byte_count(), outcome);
  }

 private:
  LivePrograms feed_;
};

class RecoveredPrograms final : public ActiveSource {
 public:
  explicit RecoveredPrograms(const ToRecovery& recovery) : recovery_(recovery) {}

  void finish(Outcome& outcome) override {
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

template <class Made, class Destination>
std::unique_ptr<ActiveSource> open_programs(const Stage& stage, Destination& destination) {
  return stage.options.records_programs() ? std::make_unique<Made>(stage, destination) : nullptr;
}

std::unique_ptr<ActiveSource> recover_programs(const ToRecovery& recovery) {
  return recovery.manifest.has_programs ? std::make_unique<RecoveredPrograms>(recovery) : nullptr;
}

}  // namespace

extern const SourceKind kProgramSource{open_programs<RecordedPrograms, const ToDisk>,
                                       open_programs<SentPrograms, const ToRecorder>,
                                       open_programs<ShownPrograms, ToReader>, recover_programs};

}  // namespace weft
