#include "analysis/why/stopwatch.h"

#include <algorithm>

namespace weft::why {
namespace {

// Time beyond these stays with its direct waker or preemptor, and is not followed further back.
constexpr std::size_t kMostRanges = 1 << 18;

}  // namespace

Scheduler::Actor Stopwatch::watch_occupant(const Scheduler::Cpu* cpu) {
  watched_ = cpu;
  if (cpu == nullptr) return {};
  watched_breaks_ = cpu->breaks;
  if (cpu->current == nullptr) return {};
  return {cpu->current->tid == 0 ? Agent::idle : Agent::thread, cpu->current->tid};
}

void Stopwatch::consult_host(Situation& situation) {
  const std::int32_t tid = machine_.thread_of_vcpu(task_.cpu->number);
  if (tid == kNoThread) return;
  const Scheduler::Task& vcpu = host_->task(tid);
  const State state = host_->state_of(vcpu);
  if (state == State::lost) {
    situation = {Share::unknown, {Agent::lost}};
    watched_ = nullptr;
  } else if (host_has_ended_) {
    return;
  } else if (state == State::runnable) {
    situation = {Share::stolen, watch_occupant(vcpu.cpu)};
  } else if (state == State::blocked && state_ == State::running) {
    situation = {Share::stolen, {Agent::host_wait, tid}};
  } else if (state == State::running && vcpu.has_left_guest && situation.share == Share::running) {
    situation = {Share::running, {Agent::hypervisor}};
  }
}

inline Situation Stopwatch::situation() {
  watched_ = nullptr;
  Situation found;
  if (state_ == State::running) {
    const Scheduler::Actor interrupt = task_.cpu->interrupt();
    found = interrupt.agent != Agent::none ? Situation{Share::interrupted, interrupt}
                                           : Situation{Share::running, {}, task_.syscall};
  } else if (state_ == State::runnable) {
    found = {Share::runnable, watch_occupant(task_.cpu)};
  } else if (state_ == State::blocked) {
    return {Share::blocked, {}, task_.syscall, task_.is_uninterruptible};
  } else {
    return {Share::unknown, {state_ == State::lost ? Agent::lost : Agent::none}};
  }
  if (host_ != nullptr && task_.cpu != nullptr) consult_host(found);
  return found;
}

void Stopwatch::hold_until(std::int64_t now) {
  const std::int64_t since = std::exchange(since_, std::max(since_, now));
  const std::int64_t ns = ranges_.total_between(since, now);
  if (ns == 0) return;
  auto held = std::find_if(held_.begin(), held_.end(),
                           [&](const Held& other) { return other.situation == situation_; });
  if (held == held_.end()) held = held_.insert(held, {situation_, 0, 0});
  held->ns += ns;
  ++held->count;
  const bool may_be_followed = situation_.actor.agent == Agent::thread ||
                               state_ == State::blocked || state_ == State::unseen;
  if (may_be_followed && kept_ranges_ + held_ranges_.size() < kMostRanges) {
    held_ranges_.push_back({static_cast<std::size_t>(held - held_.begin()), since, now});
  }
}

Situation Stopwatch::in_hindsight(Situation situation) const {
  const State implied = task_.came_from;
  if (state_ == State::lost || state_ == State::ended) return situation;
  if (state_ == State::unseen) {
    // The first event of a thread says what it did since the events began, if none was lost.
    if (turn_ != 0) return {Share::unknown, {Agent::missing}};
    if (implied == State::blocked) return {Share::blocked, task_.waker};
    if (implied == State::running) return {Share::running};
    if (implied == State::runnable && own_.seen().wakeups) return {Share::runnable};
    return situation;
  }
  if (state_ == State::blocked && implied == State::blocked) situation.actor = task_.waker;
  // Where wake-ups are not recorded, a blocked thread goes straight to running.
  const bool agrees = implied == state_ || (state_ == State::blocked && implied == State::runnable);
  return agrees ? situation : Situation{Share::unknown, {Agent::missing}};
}

void Stopwatch::end_stint(bool by_event) {
  for (Held& held : held_) {
    if (by_event) held.situation = in_hindsight(held.situation);
    Tally& tally = tallies_[held.situation];
    tally.ns += held.ns;
    tally.count += held.count;
  }
  for (const HeldRange& range : held_ranges_) {
    const Situation& situation = held_[range.held].situation;
    if (situation.actor.agent != Agent::thread) continue;
    Ranges& kept = tallies_[situation].ranges;
    kept_ranges_ -= kept.size();
    kept.append(ranges_, range.begin, range.end);
    kept_ranges_ += kept.size();
  }
  held_.clear();
  held_ranges_.clear();
}

void Stopwatch::update(std::int64_t now) {
  // Whoever was taken to be in the way has left at some unknown time, and others may have followed.
  if (watched_ != nullptr && watched_->breaks != watched_breaks_) situation_.actor = {};
  const State state = own_.state_of(task_);
  if (state != state_ || task_.turn != turn_) {
    hold_until(now);
    end_stint(task_.turn != turn_);
    state_ = state;
    turn_ = task_.turn;
    situation_ = situation();
  } else if (state_ != State::running && state_ != State::runnable) {
    return;
  } else if (const Situation next = situation(); next != situation_) {
    hold_until(now);
    situation_ = next;
  }
}

bool Stopwatch::is_settled() const {
  const bool awaits_event = state_ == State::blocked || state_ == State::unseen;
  return !awaits_event || ranges_.empty() || since_ >= ranges_.end();
}

void Stopwatch::finish() {
  hold_until(INT64_MAX);
  end_stint(false);
}

}  // namespace weft::why
