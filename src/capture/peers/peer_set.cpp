#include "capture/peers/peer_set.h"

#include <algorithm>

#include "capture/peers/join_peers.h"
#include "capture/peers/peer_plan.h"
#include "capture/peers/peer_store.h"
#include "capture/peers/peer_thread.h"
#include "capture/session/machine.h"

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

}  // namespace

struct PeerSet::Member {
  PeerOptions options;
  PeerIdentity identity;
  std::string name;
  std::unique_ptr<PeerStore> store;
  bool is_saving = false;
  bool is_stopping = false;  // at its own wish, so all that still comes is for the recording
  bool failure_was_told = false;
  bool ended_during_save = false;  // so the save took what was meant for the recording
  PeerThread thread;               // last, so that it ends first

  Member(PeerOptions given, std::unique_ptr<Peer> peer)
      : options(std::move(given)), thread(std::move(peer)) {}

  PeerRecord record() const {
    std::string failure = thread.failure();
    if (failure.empty() && ended_during_save)
      failure = "its last events are in the save during which it ended";
    return {name, thread.peer().sync(), thread.peer().vcpu_threads(), std::move(failure)};
  }
};

PeerSet::PeerSet(const RecordOptions& options, const Manifest& host, std::string directory,
                 const PeerMaker& make_peer, const Pause& pause)
    : directory_(std::move(directory)), records_host_(options.records_this_machine()) {
  for (const PeerPlan& plan : plan_peers(options, host.clock)) {
    Member& member =
        *members_.emplace_back(std::make_unique<Member>(plan.options, make_peer(plan)));
    member.thread.launch([&member](Peer& peer) { member.identity = peer.connect(); });
  }
  const auto anyone = [](const Member&) { return true; };
  wait_for([](const Member&) { return false; },
           [&] {
             throw_first_failure(anyone);
             return pause();
           });
  throw_first_failure(anyone);

  std::vector<PeerIdentity> identities;
  for (const auto& member : members_) identities.push_back(member->identity);
  const std::vector<std::string> names = name_peers(host.host, options.peers, identities);
  make_directory(directory_ + kPeersDirectory);
  for (std::size_t i = 0; i < members_.size(); ++i) {
    Member& member = *members_[i];
    Manifest machine = member.identity.machine;
    machine.host = member.name = names[i];
    machine.when_full = host.when_full;
    machine.max_size = host.max_size;
    member.store = std::make_unique<PeerStore>(peer_directory(directory_, member.name), machine,
                                               member.options);
  }
}

PeerSet::~PeerSet() {
  for (const auto& member : members_) {
    if (!member->thread.is_idle()) member->thread.peer().abandon();
  }
}

void PeerSet::wait_for(const std::function<bool(const Member&)>& is_ready, const Pause& pause) {
  for (bool is_patient = true; const auto& member : members_) {
    while (!member->thread.is_idle() && !is_ready(*member)) {
      is_patient = pause() && is_patient;
      if (!is_patient) member->thread.peer().abandon();
    }
  }
}

void PeerSet::throw_first_failure(bool (*counts)(const Member&)) const {
  for (const auto& member : members_) {
    if (member->thread.has_failed() && counts(*member))
      fail("{}: {}", member->options.title(), member->thread.failure());
  }
}

void PeerSet::start(const Pause& pause) {
  for (const auto& member : members_)
    member->thread.launch([&store = *member->store](Peer& peer) { peer.run(store); });
  const auto has_started = [](const Member& member) { return member.store->has_started(); };
  wait_for(has_started, [&] {
    if (!pause()) fail("interrupted while waiting for a peer");
    return true;
  });
  throw_first_failure([](const Member& it) { return it.thread.has_refused(); });
  if (!records_host_ && std::ranges::none_of(members_, [&](auto& it) { return has_started(*it); }))
    throw_first_failure([](const Member&) { return true; });
  write_list();
}

void PeerSet::service() {
  for (const auto& member : members_) {
    if (member->store->waits_to_be_stopped() && !std::exchange(member->is_stopping, true))
      member->thread.peer().stop();
    if (!member->thread.has_failed() || std::exchange(member->failure_was_told, true)) continue;
    tell_user(fmt::format("{} is no longer recorded: {}", member->name, member->thread.failure()));
    next_list_at_ = 0;
  }
  if (monotonic_ns() >= next_list_at_) write_list();
}

void PeerSet::write_list() {
  // The list grows with the recording, and must take no more than a hundredth of the time.
  constexpr std::int64_t kShortestPause = 1'000'000'000;
  const std::int64_t began = monotonic_ns();
  std::vector<PeerRecord> records;
  for (const auto& member : members_) records.push_back(member->record());
  try {
    write_peers(directory_, records);
  } catch (const SystemError&) {
    // A full disk is reported when it costs an event.
  }
  next_list_at_ = began + std::max(kShortestPause, 100 * (monotonic_ns() - began));
}

std::vector<std::string> PeerSet::take_triggers() {
  std::vector<std::string> triggers;
  for (const auto& member : members_) {
    for (const std::string& trigger : member->store->take_triggers())
      triggers.push_back(fmt::format("{} on {}", trigger, member->name));
  }
  return triggers;
}

bool PeerSet::all_ended() const {
  return std::all_of(members_.begin(), members_.end(),
                     [](const auto& it) { return it->thread.is_idle(); });
}

void PeerSet::ask_for_save(const std::string& draft, std::uint32_t number) {
  make_directory(draft + kPeersDirectory);
  for (const auto& member : members_) {
    if (member->thread.is_idle() || member->is_stopping) continue;
    member->store->begin_save(peer_directory(draft, member->name), number);
    member->is_saving = true;
    member->thread.peer().ask_for_history();
  }
}

std::vector<PeerRecord> PeerSet::finish_save(const Pause& pause) {
  wait_for([](const Member& it) { return !it.is_saving || it.store->has_history(); }, pause);
  std::vector<PeerRecord> records;
  for (const auto& member : members_) {
    member->ended_during_save |= member->is_saving && !member->store->has_history();
    PeerSummary summary{member->record()};
    if (std::exchange(member->is_saving, false)) {
      if (member->store->has_history()) summary.record.ended_early.clear();
      finish_into(summary, [&] { return member->store->end_save(); });
      member->store->drop_save();
    } else if (summary.record.ended_early.empty()) {
      summary.record.ended_early = "it had ended before this save";
    }
    records.push_back(std::move(summary.record));
  }
  return records;
}

void PeerSet::ask_to_stop() {
  for (const auto& member : members_) member->thread.peer().stop();
}

std::vector<PeerSummary> PeerSet::finish(const Pause& pause) {
  wait_for([](const Member&) { return false; }, pause);
  std::vector<PeerSummary> summaries;
  for (const auto& member : members_) {
    PeerStore& store = *member->store;
    PeerSummary summary{.record = member->record(), .remarks = store.remarks()};
    finish_into(summary, [&] { return store.finish(summary.record.ended_early.empty()); });
    if (const std::optional<std::string> failure = store.disk_failure()) {
      summary.remarks.push_back(*failure + "\nLater events are counted as lost.");
      has_failed_to_write_ = true;
    }
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

std::vector<PeerSummary> recover_peers(const std::string& directory) {
  std::vector<PeerRecord> records;
  ClockSync unmeasured{.note = "its recorder was killed before it stored a measurement"};
  try {
    records = read_peers(directory);
  } catch (const Error& error) {
    unmeasured.note = error.what();
  }
  std::vector<PeerSummary> summaries;
  for (const std::string& name : list_directory(directory + kPeersDirectory)) {
    const std::string place = peer_directory(directory, name);
    if (name != peer_name_from(name) || !is_recording(place)) continue;
    const auto listed = std::find_if(records.begin(), records.end(),
                                     [&](const PeerRecord& record) { return record.name == name; });
    PeerSummary summary{listed != records.end() ? *listed : PeerRecord{name, unmeasured}};
    finish_into(summary, [&] {
      if (summary.record.ended_early.empty() && !read_manifest(place).finished)
        summary.record.ended_early = "its recorder was killed";
      return recover_peer(place);
    });
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

std::vector<std::string> join_summaries(const std::string& directory, const RecordingClock& clock,
                                        const std::vector<PeerSummary>& peers) {
  std::vector<PeerRecord> records;
  records.reserve(peers.size());
  for (const PeerSummary& peer : peers) records.push_back(peer.record);
  return join_peers(directory, clock, records);
}

}  // namespace weft
