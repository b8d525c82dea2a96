// Guests and other hosts as a source. An agent has no peers of its own.

#include "capture/source.h"

#include <algorithm>

#include "base/units.h"
#include "capture/peers/join_peers.h"
#include "capture/peers/live_peers.h"
#include "capture/peers/peer_set.h"
#include "capture/session/machine.h"
#include "capture/session/subjects.h"

namespace weft {
namespace {

void add_peers(std::vector<PeerSummary> peers, const std::string& directory,
               const RecordingClock& clock, Outcome& outcome) {
  outcome.peers = std::move(peers);
  for (const PeerSummary& peer : outcome.peers)
    outcome.lost_uncounted |= !peer.record.ended_early.empty();
  outcome.add(join_summaries(directory, clock, outcome.peers));
}

class RecordedPeers final : public ActiveSource {
 public:
  RecordedPeers(const Stage& stage, const ToDisk& disk)
      : stage_(stage),
        directory_(disk.directory),
        peers_(stage.options, stage.subjects.manifest(), directory_, stage.make_peer,
               stage.pause(false)) {}

  void start() override { peers_.start(stage_.pause(false)); }
  void service(bool) override { peers_.service(); }
  bool is_pending() const override { return !peers_.all_ended(); }
  std::vector<std::string> take_triggers() override { return peers_.take_triggers(); }

  void begin_snapshot(const Snapshot& snapshot) override {
    peers_.ask_for_save(snapshot.directory, snapshot.manifest.save_number);
  }
  void snapshot(Snapshot& snapshot) override {
    for (const std::string& remark : join_peers(snapshot.directory, snapshot.manifest.clock,
                                                peers_.finish_save(stage_.pause(true)))) {
      tell_user(remark);
    }
  }
  void abandon_snapshot() override { peers_.finish_save(stage_.pause(true)); }

  // The host's kernel events should span a guest's, to show when its vCPUs ran.
  std::int64_t ask_to_stop() override {
    peers_.ask_to_stop();
    const RecordOptions& options = stage_.options;
    const auto is_guest = [](const PeerOptions& peer) { return peer.via.empty(); };
    if (!options.kernel.wanted() || std::ranges::none_of(options.peers, is_guest)) return 0;
    return (options.is_flight_recorder() ? 500 : 5000) * kMillisecond;
  }

  void finish(Outcome& outcome) override {
    add_peers(peers_.finish(stage_.pause(false)), directory_, stage_.subjects.manifest().clock,
              outcome);
    outcome.failed |= peers_.has_failed_to_write();
  }

 private:
  const Stage& stage_;
  const std::string directory_;
  PeerSet peers_;
};

class ShownPeers final : public ActiveSource {
 public:
  ShownPeers(const Stage& stage, ToReader& reader)
      : stage_(stage),
        reader_(reader),
        peers_(stage.options, stage.subjects.manifest(), stage.make_peer, reader.timeline,
               reader.problems, stage.pause(false)) {
    reader.gains_types = true;
  }

  void start() override {
    peers_.start(reader_.clock, reader_.feeds, stage_.pause(false));
    reader_.architectures = peers_.architectures();
  }

  // After a signal, a peer that is silent is not waited for; after a second one, none is.
  void service(bool flush) override {
    constexpr std::int64_t kGrace = 3 * kSecond;
    if (!flush) return;
    peers_.collect();
    reader_.architectures = peers_.architectures();
    const std::optional<std::int64_t> interrupted_at = stage_.subjects.interrupted_at();
    if (!asked_at_ || !interrupted_at) return;
    if (stage_.subjects.last_interrupted_at() > *interrupted_at + Subjects::kEcho) {
      peers_.give_up_on_silent(INT64_MAX);
    } else if (monotonic_ns() >= *asked_at_ + kGrace) {
      peers_.give_up_on_silent(reader_.clock.now() - kGrace);
    }
  }

  bool is_pending() const override { return !peers_.have_ended(); }

  std::int64_t ask_to_stop() override {
    peers_.stop();
    asked_at_ = monotonic_ns();
    return 0;
  }

  void finish(Outcome& outcome) override { outcome.add(peers_.remarks()); }

 private:
  const Stage& stage_;
  ToReader& reader_;
  LivePeers peers_;
  std::optional<std::int64_t> asked_at_;
};

class RecoveredPeers final : public ActiveSource {
 public:
  explicit RecoveredPeers(const ToRecovery& recovery) : recovery_(recovery) {}

  void finish(Outcome& outcome) override {
    std::vector<PeerSummary> peers = recover_peers(recovery_.directory);
    if (!peers.empty())
      add_peers(std::move(peers), recovery_.directory, recovery_.manifest.clock, outcome);
  }

 private:
  const ToRecovery& recovery_;
};

template <class Made, class Destination>
std::unique_ptr<ActiveSource> open_peers(const Stage& stage, Destination& destination) {
  return stage.options.peers.empty() ? nullptr : std::make_unique<Made>(stage, destination);
}

std::unique_ptr<ActiveSource> open_recovered_peers(const ToRecovery& recovery) {
  return std::make_unique<RecoveredPeers>(recovery);
}

}  // namespace

extern const SourceKind kPeerSource{open_peers<RecordedPeers, const ToDisk>, nullptr,
                                    open_peers<ShownPeers, ToReader>, open_recovered_peers};

}  // namespace weft
