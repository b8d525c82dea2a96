#include "capture/peers/live_peers.h"

#include <algorithm>
#include <list>

#include "base/units.h"
#include "capture/peers/live_peer.h"
#include "capture/peers/peer_group.h"
#include "capture/session/machine.h"
#include "capture/session/subjects.h"
#include "timeline/machines.h"
#include "timeline/peer_clock.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

constexpr std::int64_t kEstimateInterval = 100 * kMillisecond;

class ShownPeers final : public ActiveSource {
 public:
  ShownPeers(const Stage& stage, ToReader& reader)
      : subjects_(stage.subjects), reader_(reader), group_(stage, true) {
    reader.gains_types = true;
  }
  ~ShownPeers() override {
    for (Member& member : members_) member.live.inbox().close();
  }

  void start() override {
    for (PeerThread& thread : group_) thread.run(add_to_timeline(thread).live.inbox());
    group_.await_start();
    for (const Member& member : members_) {
      const Peer& peer = member.thread.peer();
      Machine& machine = timeline_.machines[member.machine];
      machine =
          machine_of_peer({member.thread.identity.machine.host, peer.sync(), peer.vcpu_threads()});
      machine.recorder = 0;
      warn_of_unsynchronised(machine, reader_.problems);
    }
    collect();
  }

  // After a signal, a peer that is silent is not waited for; after a second one, none is.
  void service(bool flush) override {
    constexpr std::int64_t kGrace = 3 * kSecond;
    if (!flush) return;
    collect();
    const std::optional<std::int64_t> interrupted_at = subjects_.interrupted_at();
    if (!asked_at_ || !interrupted_at) return;
    if (subjects_.last_interrupted_at() > *interrupted_at + Subjects::kEcho) {
      give_up_on_silent(INT64_MAX);
    } else if (monotonic_ns() >= *asked_at_ + kGrace) {
      give_up_on_silent(clock_.now() - kGrace);
    }
  }

  bool is_pending() const override { return !std::ranges::all_of(members_, &Member::has_ended); }

  std::int64_t ask_to_stop() override {
    group_.ask_to_stop();
    asked_at_ = monotonic_ns();
    return 0;
  }

  void finish(Outcome& outcome) override {
    std::vector<std::string>& all = outcome.remarks;
    for (const Member& member : members_) {
      const Machine& machine = timeline_.machines[member.machine];
      if (!machine.is_synchronised())
        all.push_back(
            fmt::format("{} was not synchronised: {}", machine.name, machine.unsynchronised));
      if (!machine.ended_early.empty())
        all.push_back(fmt::format("{} ended early: {}", machine.name, machine.ended_early));
      for (const std::string& remark : member.live.remarks())
        all.push_back(fmt::format("{}: {}", machine.name, remark));
    }
  }

 private:
  struct Member {
    PeerThread& thread;
    const std::size_t machine;
    LivePeer live;
    bool has_ended = false;

    Member(PeerThread& reached, std::size_t index, const LiveClock& clock, std::span<Part> parts)
        : thread(reached),
          machine(index),
          live(reached.identity.machine, clock, parts[0].trace, parts[1].trace) {}
  };

  // Gives it a machine and two parts.
  Member& add_to_timeline(PeerThread& thread) {
    timeline_.parts.resize(timeline_.parts.size() + 2);
    const std::span<Part> parts = std::span(timeline_.parts).last(2);
    Member& member = members_.emplace_back(thread, timeline_.machines.size(), clock_, parts);
    timeline_.machines.emplace_back();
    reader_.feeds.push_back(&member.live.kernel_feed());
    reader_.feeds.push_back(&member.live.program_feed());
    for (Part& part : parts) {
      part.machine = member.machine;
      part.host = thread.identity.machine.host;
    }
    return member;
  }

  // A peer that began without an estimate stays flagged, and keeps its guess.
  void improve_estimate(Member& member) {
    std::optional<PeerClock>& known = timeline_.machines[member.machine].clock;
    if (!known) return;
    LiveShift& shift = member.live.shift();
    std::shared_ptr<const ClockSync> sync = known->sync;
    if (shift.is_known()) {
      sync = std::make_shared<const ClockSync>(member.thread.peer().sync());
      if (!sync->is_synchronised() || *sync == *known->sync) return;
    }
    const auto time_of = [this](Ticks ticks) {
      return clock_.at(static_cast<std::uint64_t>(ticks));
    };
    PeerClock better = peer_clock_of(sync, time_of);
    if (const std::optional<Ticks> from = shift.update(sync))
      keep_earlier_bounds(better, *known, time_of(*from));
    known = std::move(better);
  }

  void end(Member& member, const std::string& failure) {
    member.has_ended = true;
    member.live.end(failure.empty());
    if (failure.empty()) return;
    member.thread.peer().abandon();
    Machine& machine = timeline_.machines[member.machine];
    machine.ended_early = failure;
    reader_.problems.warn(fmt::format("{} is no longer traced: {}", machine.name, failure));
  }

  void collect(Member& member) {
    const bool sent_all = member.thread.is_idle();
    try {
      member.live.collect();
      if (sent_all && !member.has_ended) end(member, member.thread.failure());
    } catch (const Error& error) {
      end(member, error.what());
    }
    if (!member.live.architecture().empty())
      reader_.architectures[member.machine] = member.live.architecture();
  }

  // Between rounds: takes in what has come, and any better estimate of a clock.
  void collect() {
    // An estimate grows with the session, and must take no more than a hundredth of the time.
    if (const std::int64_t began = clock_.now(); began >= next_estimate_at_) {
      for (Member& member : members_) improve_estimate(member);
      next_estimate_at_ = began + std::clamp(100 * (clock_.now() - began), kEstimateInterval,
                                             100 * kEstimateInterval);
    }
    for (Member& member : members_) collect(member);
  }

  // Waits no longer for those that have been silent since `ts`.
  void give_up_on_silent(std::int64_t ts) {
    for (Member& member : members_) {
      if (!member.has_ended && member.live.heard_at() <= ts)
        end(member, "weft was told to end before all had come");
    }
  }

  const Subjects& subjects_;
  ToReader& reader_;
  Timeline& timeline_ = reader_.timeline;
  const LiveClock& clock_ = reader_.clock;
  std::list<Member> members_;
  PeerGroup group_;  // after the inboxes, so that its threads end first
  std::int64_t next_estimate_at_ = 0;
  std::optional<std::int64_t> asked_at_;
};

}  // namespace

std::unique_ptr<ActiveSource> show_peers(const Stage& stage, ToReader& reader) {
  return std::make_unique<ShownPeers>(stage, reader);
}

}  // namespace weft
