// Guests and other hosts as a source. An agent has no peers of its own.

#include "capture/source.h"

#include <algorithm>
#include <list>

#include "base/units.h"
#include "capture/peers/join_peers.h"
#include "capture/peers/live_peers.h"
#include "capture/peers/peer_group.h"
#include "capture/peers/peer_store.h"
#include "capture/session/machine.h"
#include "capture/session/subjects.h"

namespace weft {
namespace {

// A peer's files may be beyond saving, and that must cost nobody else's.
template <class Finish>
void finish_into(PeerSummary& summary, Finish finish) {
  try {
    summary.totals = finish();
    summary.totals.lowest = summary.totals.whole_from = std::nullopt;
  } catch (const std::exception& error) {
    summary.record.ended_early = fmt::format("its files could not be finished: {}", error.what());
  }
}

void join_outcome(const std::string& directory, const RecordingClock& clock, Outcome& outcome) {
  std::vector<PeerRecord> records;
  for (const PeerSummary& peer : outcome.peers) {
    outcome.lost_uncounted |= !peer.record.ended_early.empty();
    records.push_back(peer.record);
  }
  outcome.add(join_peers(directory, clock, records));
}

class RecordedPeers final : public ActiveSource {
 public:
  RecordedPeers(const Stage& stage, const ToDisk& disk)
      : stage_(stage), directory_(disk.directory), group_(stage, false) {
    make_directory(directory_ + kPeersDirectory);
    for (PeerThread& thread : group_) {
      Manifest& machine = thread.identity.machine;
      machine.when_full = stage.subjects.manifest().when_full;
      machine.max_size = stage.subjects.manifest().max_size;
      members_.emplace_back(thread, peer_directory(directory_, machine.host));
    }
  }

  void start() override {
    for (Member& member : members_) member.thread.run(member.store);
    group_.await_start();
    write_list();
  }

  void service(bool /*flush*/) override {
    for (Member& member : members_) {
      if (member.store.waits_to_be_stopped() && !std::exchange(member.is_stopping, true))
        member.thread.peer().stop();
      if (!member.thread.has_failed() || std::exchange(member.failure_was_told, true)) continue;
      tell_user(fmt::format("{} is no longer recorded: {}", member.name, member.thread.failure()));
      next_list_at_ = 0;
    }
    if (monotonic_ns() >= next_list_at_) write_list();
  }

  bool is_pending() const override {
    return std::ranges::any_of(members_, [](const Member& it) { return !it.thread.is_idle(); });
  }

  std::vector<std::string> take_triggers() override {
    std::vector<std::string> triggers;
    for (Member& member : members_) {
      for (const std::string& trigger : member.store.take_triggers())
        triggers.push_back(fmt::format("{} on {}", trigger, member.name));
    }
    return triggers;
  }

  // The peers send their history while the recorder writes its own.
  void begin_snapshot(const Snapshot& snapshot) override {
    make_directory(snapshot.directory + kPeersDirectory);
    for (Member& member : members_) {
      if (member.thread.is_idle() || member.is_stopping) continue;
      member.store.begin_save(peer_directory(snapshot.directory, member.name),
                              snapshot.manifest.save_number);
      member.is_saving = true;
      member.thread.peer().ask_for_history();
    }
  }
  void snapshot(Snapshot& snapshot) override {
    for (const std::string& remark :
         join_peers(snapshot.directory, snapshot.manifest.clock, finish_save()))
      tell_user(remark);
  }
  void abandon_snapshot() override { finish_save(); }

  // The host's kernel events should span a guest's, to show when its vCPUs ran.
  std::int64_t ask_to_stop() override {
    group_.ask_to_stop();
    const RecordOptions& options = stage_.options;
    const auto is_guest = [](const PeerOptions& peer) { return peer.via.empty(); };
    if (!options.kernel.wanted() || std::ranges::none_of(options.peers, is_guest)) return 0;
    return (options.is_flight_recorder() ? 500 : 5000) * kMillisecond;
  }

  void finish(Outcome& outcome) override {
    wait_for([](const Member&) { return false; }, stage_.pause(false));
    for (Member& member : members_) {
      PeerSummary summary{.record = member.record(), .remarks = member.store.remarks()};
      finish_into(summary, [&] { return member.store.finish(summary.record.ended_early.empty()); });
      if (const std::optional<std::string> failure = member.store.disk_failure()) {
        summary.remarks.push_back(*failure + "\nLater events are counted as lost.");
        outcome.failed = true;
      }
      outcome.lost_uncounted |= member.store.has_lost_uncounted();
      outcome.peers.push_back(std::move(summary));
    }
    join_outcome(directory_, stage_.subjects.manifest().clock, outcome);
  }

 private:
  struct Member {
    PeerThread& thread;
    const std::string& name = thread.identity.machine.host;
    PeerStore store;
    bool is_saving = false;
    bool is_stopping = false;  // at its own wish, so all that still comes is for the recording
    bool failure_was_told = false;
    bool ended_during_save = false;  // so the save took what was meant for the recording

    Member(PeerThread& reached, std::string directory)
        : thread(reached), store(std::move(directory), reached.identity.machine, reached.options) {}

    PeerRecord record() const {
      std::string failure = thread.failure();
      if (failure.empty() && ended_during_save)
        failure = "its last events are in the save during which it ended";
      return {name, thread.peer().sync(), thread.peer().vcpu_threads(), std::move(failure)};
    }
  };

  // Abandons those that are not ready when `pause` gives up.
  void wait_for(bool (*is_ready)(const Member&), const Pause& pause) {
    for (bool is_patient = true; const Member& member : members_) {
      while (!member.thread.is_idle() && !is_ready(member)) {
        is_patient = pause() && is_patient;
        if (!is_patient) member.thread.peer().abandon();
      }
    }
  }

  // Keeps peers.json fresh, in case the recorder is killed.
  void write_list() {
    // The list grows with the recording, and must take no more than a hundredth of the time.
    const std::int64_t began = monotonic_ns();
    std::vector<PeerRecord> records;
    for (const Member& member : members_) records.push_back(member.record());
    try {
      write_peers(directory_, records);
    } catch (const SystemError&) {
      // A full disk is reported when it costs an event.
    }
    next_list_at_ = began + std::max(kSecond, 100 * (monotonic_ns() - began));
  }

  std::vector<PeerRecord> finish_save() {
    wait_for([](const Member& it) { return !it.is_saving || it.store.has_history(); },
             stage_.pause(true));
    std::vector<PeerRecord> records;
    for (Member& member : members_) {
      member.ended_during_save |= member.is_saving && !member.store.has_history();
      PeerSummary summary{member.record()};
      if (std::exchange(member.is_saving, false)) {
        if (member.store.has_history()) summary.record.ended_early.clear();
        finish_into(summary, [&] { return member.store.end_save(); });
        member.store.drop_save();
      } else if (summary.record.ended_early.empty()) {
        summary.record.ended_early = "it had ended before this save";
      }
      records.push_back(std::move(summary.record));
    }
    return records;
  }

  const Stage& stage_;
  const std::string& directory_;
  std::list<Member> members_;
  PeerGroup group_;  // after the stores, so that its threads end first
  std::int64_t next_list_at_ = 0;
};

class RecoveredPeers final : public ActiveSource {
 public:
  explicit RecoveredPeers(const ToRecovery& recovery) : recovery_(recovery) {}

  void finish(Outcome& outcome) override {
    const std::string& directory = recovery_.directory;
    std::vector<PeerRecord> records;
    ClockSync unmeasured{.note = "its recorder was killed before it stored a measurement"};
    try {
      records = read_peers(directory);
    } catch (const Error& error) {
      unmeasured.note = error.what();
    }
    for (const std::string& name : list_directory(directory + kPeersDirectory)) {
      const std::string place = peer_directory(directory, name);
      if (name != peer_name_from(name) || !is_recording(place)) continue;
      const auto listed = std::ranges::find(records, name, &PeerRecord::name);
      PeerSummary summary{listed != records.end() ? *listed : PeerRecord{name, unmeasured}};
      finish_into(summary, [&] {
        if (summary.record.ended_early.empty() && !read_manifest(place).finished)
          summary.record.ended_early = "its recorder was killed";
        return recover_peer(place);
      });
      outcome.peers.push_back(std::move(summary));
    }
    join_outcome(directory, recovery_.manifest.clock, outcome);
  }

 private:
  const ToRecovery& recovery_;
};

}  // namespace

extern const SourceKind kPeerSource{
    .is_wanted = [](const RecordOptions& options) { return !options.peers.empty(); },
    .record = make_source<RecordedPeers>,
    .show = show_peers,
    .recover = make_source<RecoveredPeers>};

}  // namespace weft
