#include "analysis/why/stopwatch.h"

#include <algorithm>

namespace weft::why {
namespace {

// Time beyond these stays with its direct waker or preemptor, and is not followed further back.
constexpr std::size_t kMostRanges = 1 << 18;

Agent agent_of(Actor actor) {
  constexpr std::array kAgents = {Agent::none, Agent::thread, Agent::irq, Agent::softirq,
                                  Agent::disk};
  return kAgents.at(static_cast<std::size_t>(actor.kind));
}

Situation plainly(ThreadState state) {
  switch (state) {
    case ThreadState::running:
      return {Share::running};
    case ThreadState::runnable:
      return {Share::runnable};
    case ThreadState::blocked:
      return {Share::blocked};
    case ThreadState::lost:
      return {Share::unknown, Agent::lost};
    case ThreadState::missing:
      return {Share::unknown, Agent::missing};
    default:
      return {};
  }
}

Situation in_hindsight(Situation situation, const Stint& stint) {
  if (stint.state != stint.believed) situation = plainly(stint.state);
  if (stint.throttle != Throttle::none && situation.share == Share::runnable) {
    return {
        .share = Share::runnable,
        .agent = Agent::throttle,
        .evidence = stint.throttle == Throttle::some_limit ? Evidence::inferred : Evidence::traced,
        .throttle = stint.throttle};
  }
  if (stint.state != ThreadState::blocked) return situation;
  situation.agent = agent_of(stint.waker);
  situation.id = stint.waker.id;
  if (Scheduler::is_timeout(stint.waker)) situation.is_in_fault = false;
  if (situation.agent == Agent::disk || !situation.is_in_fault)
    situation.evidence = Evidence::traced;
  return situation;
}

Situation asleep(const Scheduler::Status& status) {
  using Mode = Scheduler::Mode;
  const bool is_in_fault = Scheduler::sleeps_in_fault(status);
  return {Share::blocked,
          Agent::none,
          0,
          status.syscall,
          status.letter == 'D',
          is_in_fault,
          is_in_fault && status.mode == Mode::user ? Evidence::inferred : Evidence::traced,
          Throttle::none,
          status.stall};
}

}  // namespace

Stopwatch::Stopwatch(const Ranges& ranges, std::int32_t tid, Scheduler& own, const Machine& machine,
                     Scheduler* host)
    : ranges_(ranges),
      tid_(tid),
      own_(own),
      machine_(machine),
      host_(host),
      thread_(own.holder_of(tid)),
      state_(own.status_of(thread_).state) {}

inline Situation Stopwatch::behind_occupant(Share share, const Scheduler& scheduler, CpuId cpu) {
  watched_in_ = cpu != kNoCpuId ? &scheduler : nullptr;
  if (cpu == kNoCpuId) return {share};
  const Scheduler::Cpu& occupied = scheduler.cpus()[cpu];
  watched_ = cpu;
  watched_breaks_ = occupied.breaks;
  if (occupied.current == kNoThreadId) return {share};
  return occupied.tid == 0 ? Situation{share, Agent::idle}
                           : Situation{share, Agent::thread, occupied.current};
}

[[gnu::noinline]] void Stopwatch::consult_host(Situation& situation, CpuId cpu) {
  const std::int32_t tid = machine_.thread_of_vcpu(own_.cpus()[cpu].number);
  if (tid == kNoThread) return;
  const ThreadId thread = host_->holder_of(tid);
  const Scheduler::Status& vcpu = host_->status_of(thread);
  if (vcpu.state == ThreadState::lost) {
    situation = plainly(vcpu.state);
    watched_in_ = nullptr;
  } else if (host_has_ended_) {
    return;
  } else if (vcpu.state == ThreadState::runnable) {
    situation = behind_occupant(Share::stolen, *host_, vcpu.cpu);
  } else if (vcpu.state == ThreadState::blocked && state_ == ThreadState::running) {
    situation = {Share::stolen, Agent::host_wait, thread};
  } else if (vcpu.state == ThreadState::running && vcpu.has_left_guest &&
             situation.share == Share::running) {
    situation = {Share::running, Agent::hypervisor};
  }
}

[[gnu::always_inline]] inline Situation Stopwatch::situation() {
  watched_in_ = nullptr;
  const Scheduler::Status& status = own_.status_of(thread_);
  Situation found;
  if (state_ == ThreadState::running) {
    const Actor interrupt = status.cpu != kNoCpuId ? own_.cpus()[status.cpu].interrupt() : Actor{};
    found =
        interrupt.kind != Actor::Kind::none
            ? Situation{Share::interrupted, agent_of(interrupt), interrupt.id}
            : Situation{.share = Share::running, .syscall = status.syscall, .stall = status.stall};
  } else if (state_ == ThreadState::runnable) {
    found = behind_occupant(Share::runnable, own_, status.cpu);
  } else if (state_ == ThreadState::blocked) {
    return asleep(status);
  } else {
    return plainly(state_);
  }
  if (host_ != nullptr && status.cpu != kNoCpuId) consult_host(found, status.cpu);
  return found;
}

Stopwatch::Held& Stopwatch::held_in(const Situation& situation) {
  const auto held = std::ranges::find(held_, situation, &Held::situation);
  return held != held_.end() ? *held : held_.emplace_back(Held{situation, 0, 0});
}

// At each of the thread's faults. Only now is it known whether it was in faults since the last.
[[gnu::noinline]] void Stopwatch::charge_faults(std::int64_t now) {
  hold_until(now);
  const std::int64_t ns = std::exchange(ran_since_fault_, 0);
  if (ns == 0 || own_.stalls().empty()) return;
  held_in({Share::running}).ns -= ns;
  Held& faults = held_in({.share = Share::running,
                          .evidence = Evidence::inferred,
                          .stall = Stall::Kind::minor_faults});
  faults.ns += ns;
  ++faults.count;
}

[[gnu::noinline]] void Stopwatch::hold_until(std::int64_t now) {
  const std::int64_t since = std::exchange(since_, std::max(since_, now));
  const std::int64_t ns = ranges_.total_between(since, now);
  if (ns == 0) return;
  Held& held = held_in(situation_);
  held.ns += ns;
  ++held.count;
  if (situation_ == Situation{Share::running}) ran_since_fault_ += ns;
  const bool may_be_followed = situation_.agent == Agent::thread ||
                               state_ == ThreadState::blocked || state_ == ThreadState::unseen;
  if (may_be_followed && kept_ranges_ + held_ranges_.size() < kMostRanges) {
    held_ranges_.push_back({static_cast<std::size_t>(&held - held_.data()), since, now});
  }
}

[[gnu::noinline]] void Stopwatch::settle_doubt(bool has_timed_out) {
  auto [situation, begin, end] = *std::exchange(doubted_, std::nullopt);
  situation.evidence = Evidence::inferred;
  if (has_timed_out) {
    situation.agent = Agent::irq;
    situation.id = own_.decoder().timer_irq();
  }
  Tally& tally = tallies_[situation];
  tally.ns += ranges_.total_between(begin, end);
  ++tally.count;
  if (has_timed_out || kept_ranges_ >= kMostRanges) return;
  kept_ranges_ -= tally.ranges.size();
  tally.ranges.append(ranges_, begin, end);
  kept_ranges_ += tally.ranges.size();
}

[[gnu::noinline]] void Stopwatch::end_stint(const Stint& stint) {
  // The call sleeps again, or its end may be lost.
  if (doubted_ && stint.next != ThreadState::running && stint.next != ThreadState::runnable) {
    settle_doubt(false);
  }
  if (stint.state == ThreadState::blocked && stint.end == Stint::End::wakeup && held_.size() == 1 &&
      own_.status_of(thread_).doubt == Scheduler::Doubt::awaits_result) {
    if (doubted_) settle_doubt(false);
    doubted_ = {in_hindsight(held_[0].situation, stint), stint_begin_, since_};
    held_.clear();
    held_ranges_.clear();
  }
  for (Held& held : held_) {
    held.situation = in_hindsight(held.situation, stint);
    if (held.ns == 0) continue;
    Tally& tally = tallies_[held.situation];
    tally.ns += held.ns;
    tally.count += held.count;
  }
  for (const HeldRange& range : held_ranges_) {
    const Situation& situation = held_[range.held].situation;
    if (situation.agent != Agent::thread) continue;
    Ranges& kept = tallies_[situation].ranges;
    kept_ranges_ -= kept.size();
    kept.append(ranges_, range.begin, range.end);
    kept_ranges_ += kept.size();
  }
  held_.clear();
  held_ranges_.clear();
}

[[gnu::noinline]] void Stopwatch::begin_stint(std::int64_t now) {
  stint_begin_ = now;
  ran_since_fault_ = 0;
  state_ = own_.status_of(thread_).state;
  situation_ = situation();
}

[[gnu::flatten]] void Stopwatch::update(std::int64_t now, bool is_own) {
  // Whoever was taken to be in the way has left at some unknown time, and others may have followed.
  if (watched_in_ != nullptr && watched_in_->cpus()[watched_].breaks != watched_breaks_) {
    situation_ = {situation_.share};
  }
  if (doubted_) [[unlikely]] {
    const Scheduler::Doubt doubt = own_.status_of(thread_).doubt;
    if (doubt != Scheduler::Doubt::awaits_result)
      settle_doubt(doubt == Scheduler::Doubt::timed_out);
  }
  for (const Stint& stint : is_own ? own_.stints() : std::span<const Stint>()) {
    if (stint.thread != thread_) continue;
    hold_until(now);
    end_stint(stint);
    begin_stint(now);
  }
  if (is_own && own_.meaning() == Meaning::page_fault && own_.thread() == thread_) [[unlikely]] {
    charge_faults(now);
  }
  if (state_ == ThreadState::running || state_ == ThreadState::runnable) {
    if (const Situation next = situation(); next != situation_) {
      hold_until(now);
      situation_ = next;
    }
  } else if (state_ == ThreadState::ended && !ranges_.empty() && now < ranges_.end() &&
             own_.holder_of(tid_) != thread_) {
    thread_ = own_.holder_of(tid_);
    tallies_.clear();
    kept_ranges_ = 0;
    since_ = std::max(since_, now);
    begin_stint(now);
  }
}

void Stopwatch::finish() {
  hold_until(INT64_MAX);
  const Scheduler::Status& status = own_.status_of(thread_);
  end_stint({.begin = stint_begin_,
             .thread = thread_,
             .cpu = status.cpu,
             .believed = state_,
             .state = own_.awaits_absent_cpu(status) ? ThreadState::missing : state_,
             .next = ThreadState::unseen,
             .end = Stint::End::gap,
             .throttle = own_.throttle_of(thread_)});
}

}  // namespace weft::why
