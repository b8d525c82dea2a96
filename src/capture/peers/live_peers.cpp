#include "capture/peers/live_peers.h"

#include <algorithm>

#include "capture/peers/live_peer.h"
#include "capture/peers/peer_plan.h"
#include "capture/peers/peer_thread.h"
#include "timeline/machines.h"
#include "timeline/peer_clock.h"

namespace weft {
namespace {

constexpr std::int64_t kEstimateInterval = 100 * kLiveMillisecond;

}  // namespace

struct LivePeers::Member {
  std::string title;
  PeerIdentity identity;
  std::size_t machine = 0;
  std::optional<LivePeer> live;
  bool has_ended = false;
  PeerThread thread;  // last, so that it ends first

  Member(const PeerPlan& plan, const PeerMaker& make_peer)
      : title(plan.options.title()), thread(make_peer(plan)) {}
  ~Member() {
    if (live) live->inbox().close();
  }
};

LivePeers::LivePeers(const RecordOptions& options, const Manifest& host, const PeerMaker& make_peer,
                     Timeline& timeline, Problems& problems, const Pause& pause)
    : timeline_(timeline), problems_(problems), traces_host_(options.records_this_machine()) {
  for (PeerPlan& plan : plan_peers(options, host.clock)) {
    plan.is_live = true;
    Member& member = *members_.emplace_back(std::make_unique<Member>(plan, make_peer));
    member.thread.launch([&member](Peer& peer) { member.identity = peer.connect(); });
  }
  wait_for([](Member&) { return false; }, [](Member&) { return true; }, pause);
  std::vector<PeerIdentity> identities;
  identities.reserve(members_.size());
  for (const auto& member : members_) identities.push_back(member->identity);
  const std::vector<std::string> names = name_peers(host.host, options.peers, identities);
  for (std::size_t i = 0; i < names.size(); ++i) members_[i]->identity.machine.host = names[i];
}

LivePeers::~LivePeers() = default;

void LivePeers::wait_for(bool (*is_ready)(Member&), bool (*is_fatal)(Member&), const Pause& pause) {
  for (bool waits = true; waits;) {
    waits = false;
    for (const auto& member : members_) {
      const bool is_idle = member->thread.is_idle();
      if (is_ready(*member)) continue;
      if (is_idle && member->thread.has_failed() && is_fatal(*member))
        fail("{}: {}", member->title, member->thread.failure());
      waits |= !is_idle;
    }
    if (waits && !pause()) fail("interrupted while waiting for a peer");
  }
}

void LivePeers::add_to_timeline(Member& member, std::vector<LiveFeed*>& feeds) {
  member.machine = timeline_.machines.size();
  timeline_.machines.emplace_back();
  const std::size_t first = timeline_.parts.size();
  timeline_.parts.resize(first + 2);
  LivePeer& live =
      member.live.emplace(member.identity.machine, *clock_, timeline_.parts[first].trace,
                          timeline_.parts[first + 1].trace);
  feeds.insert(feeds.end(), {&live.kernel_feed(), &live.program_feed()});
  for (Part& part : std::span(timeline_.parts).subspan(first)) {
    part.machine = member.machine;
    part.host = member.identity.machine.host;
  }
}

void LivePeers::start(const LiveClock& clock, std::vector<LiveFeed*>& feeds, const Pause& pause) {
  clock_ = &clock;
  for (const auto& member : members_) {
    add_to_timeline(*member, feeds);
    member->thread.launch([&inbox = member->live->inbox()](Peer& peer) { peer.run(inbox); });
  }
  const auto has_started = [](Member& member) { return member.live->inbox().has_started(); };
  wait_for(
      has_started, [](Member& member) { return member.thread.has_refused(); }, pause);
  if (!traces_host_ && std::ranges::none_of(members_, [&](auto& it) { return has_started(*it); }))
    wait_for(
        has_started, [](Member&) { return true; }, pause);
  for (const auto& member : members_) {
    const Peer& peer = member->thread.peer();
    Machine& machine = timeline_.machines[member->machine];
    machine = machine_of_peer({member->identity.machine.host, peer.sync(), peer.vcpu_threads()});
    machine.recorder = 0;
    warn_of_unsynchronised(machine, problems_);
  }
  collect();
}

// A peer that began without an estimate stays flagged, and keeps its guess.
void LivePeers::improve_estimate(Member& member) {
  std::optional<PeerClock>& known = timeline_.machines[member.machine].clock;
  if (!known) return;
  LiveShift& shift = member.live->shift();
  std::shared_ptr<const ClockSync> sync = known->sync;
  if (shift.is_known()) {
    sync = std::make_shared<const ClockSync>(member.thread.peer().sync());
    if (!sync->is_synchronised() || *sync == *known->sync) return;
  }
  const auto time_of = [this](Ticks ticks) {
    return clock_->at(static_cast<std::uint64_t>(ticks));
  };
  PeerClock better = peer_clock_of(sync, time_of);
  if (const std::optional<Ticks> from = shift.update(sync))
    keep_earlier_bounds(better, *known, time_of(*from));
  known = std::move(better);
}

void LivePeers::end(Member& member, const std::string& failure) {
  member.has_ended = true;
  member.live->end(failure.empty());
  if (failure.empty()) return;
  member.thread.peer().abandon();
  Machine& machine = timeline_.machines[member.machine];
  machine.ended_early = failure;
  problems_.warn(fmt::format("{} is no longer traced: {}", machine.name, failure));
}

void LivePeers::collect(Member& member) {
  const bool sent_all = member.thread.is_idle();
  try {
    member.live->collect();
    if (sent_all && !member.has_ended) end(member, member.thread.failure());
  } catch (const Error& error) {
    end(member, error.what());
  }
}

void LivePeers::collect() {
  // An estimate grows with the session, and must take no more than a hundredth of the time.
  if (const std::int64_t began = clock_->now(); began >= next_estimate_at_) {
    for (const auto& member : members_) improve_estimate(*member);
    next_estimate_at_ = began + std::clamp(100 * (clock_->now() - began), kEstimateInterval,
                                           100 * kEstimateInterval);
  }
  for (const auto& member : members_) collect(*member);
}

void LivePeers::stop() {
  for (const auto& member : members_) member->thread.peer().stop();
}

void LivePeers::give_up_on_silent(std::int64_t ts) {
  for (const auto& member : members_) {
    if (!member->has_ended && member->live->heard_at() <= ts)
      end(*member, "weft was told to end before all had come");
  }
}

bool LivePeers::have_ended() const {
  return std::ranges::all_of(members_, [](const auto& member) { return member->has_ended; });
}

std::map<std::size_t, std::string> LivePeers::architectures() const {
  std::map<std::size_t, std::string> all;
  for (const auto& member : members_) {
    if (!member->live->architecture().empty()) all[member->machine] = member->live->architecture();
  }
  return all;
}

std::vector<std::string> LivePeers::remarks() const {
  std::vector<std::string> all;
  for (const auto& member : members_) {
    const Machine& machine = timeline_.machines[member->machine];
    if (!machine.is_synchronised())
      all.push_back(
          fmt::format("{} was not synchronised: {}", machine.name, machine.unsynchronised));
    if (!machine.ended_early.empty())
      all.push_back(fmt::format("{} ended early: {}", machine.name, machine.ended_early));
    for (const std::string& remark : member->live->remarks())
      all.push_back(fmt::format("{}: {}", machine.name, remark));
  }
  return all;
}

}  // namespace weft
