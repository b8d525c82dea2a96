// How the scheduler tells throttling, page faults and waits for memory.

#include <algorithm>

#include "model/scheduler.h"

namespace weft {

Throttle Scheduler::throttle_of(ThreadId thread) {
  const Status& own = status(thread);
  if (!has_waited_long(own) || own.cpu == kNoCpuId) return judge_throttle(own);
  const auto holds_it = [&](const Group& group) { return is_member(thread, group); };
  return std::ranges::any_of(cpus_[own.cpu].throttled, holds_it) ? Throttle::quota
                                                                 : judge_throttle(own);
}

Throttle Scheduler::judge_throttle(const Status& status) const {
  if (!has_waited_long(status)) return Throttle::none;
  if (status.throttle != Throttle::none) return status.throttle;
  // Where migrations are not recorded, the thread may have gone on to wait elsewhere.
  const bool was_passed_over = seen_.migrations && status.cpu != kNoCpuId &&
                               cpus_[status.cpu].last_idled >= status.queued_at;
  return was_passed_over ? Throttle::some_limit : Throttle::none;
}

// Only a limit makes a CPU prefer its idle task to a thread, or a normal thread to a real-time one.
[[gnu::noinline]] void Scheduler::judge_preemption(const Event& event, const Rule& rule) {
  const auto is_real_time = [&](const Field* priority) {
    return decoder_.id(event, *priority) + std::int64_t{rule.priority_offset} < kNormalPriority;
  };
  const bool has_priorities = rule.priority != nullptr && rule.next_priority != nullptr;
  if (has_priorities && is_real_time(rule.priority) && !is_real_time(rule.next_priority)) {
    status(holder_of(action_.tid)).throttle = Throttle::real_time;
  } else if (action_.target == 0) {
    status(holder_of(action_.tid)).throttle = Throttle::some_limit;
  }
}

bool Scheduler::is_member(ThreadId thread, const Group& group) {
  return thread == group.thread || (group.pid != kNoThread && group.pid == process_of(thread));
}

// Ends the present waits of the group's threads on a CPU, and begins new ones.
void Scheduler::split_waits(const Group& group, CpuId cpu, Throttle so_far) {
  for (const ThreadId thread : placed_) {
    Status& own = statuses_[thread];
    if (own.cpu != cpu || !has_waited_long(own) || !is_member(thread, group)) continue;
    if (so_far != Throttle::none) own.throttle = so_far;
    split_wait(thread);
    own.throttle = Throttle::none;
    own.queued_at = now_;
  }
}

// The kernel throttles a cgroup's run queue as a thread of it leaves the CPU or is woken, so the
// next switch or wake-up tells whose queue it was.
[[gnu::noinline]] void Scheduler::throttle_group(ThreadId thread, CpuId cpu) {
  constexpr std::size_t kMostGroups = 256;
  const Group group{std::exchange(cpus_[cpu_].marks.throttled_queue, 0), thread,
                    process_of(thread)};
  if (cpu == kNoCpuId || now_ < seen_.gap_until) return;
  std::vector<Group>& groups = cpus_[cpu].throttled;
  std::erase_if(groups, [&](const Group& other) { return other.queue == group.queue; });
  if (groups.size() == kMostGroups) return;
  groups.push_back(group);
  split_waits(group, cpu, Throttle::none);
}

[[gnu::noinline]] void Scheduler::unthrottle_group(std::uint64_t queue) {
  for (CpuId cpu = 0; cpu < cpus_.size(); ++cpu) {
    std::vector<Group>& groups = cpus_[cpu].throttled;
    const auto group = std::ranges::find(groups, queue, &Group::queue);
    if (group == groups.end()) continue;
    split_waits(*group, cpu, Throttle::quota);
    groups.erase(group);
  }
}

// A thread that gets the CPU disproves that its process is held back there.
[[gnu::noinline]] void Scheduler::acquit_groups(Cpu& cpu, ThreadId thread) {
  std::erase_if(cpu.throttled, [&](const Group& group) { return is_member(thread, group); });
}

// In user mode, only a page fault makes a thread sleep so deeply.
bool Scheduler::sleeps_in_fault(const Status& status) {
  return status.letter == 'D' && status.syscall == kNoNumber && status.mode != Mode::unknown &&
         status.stall == Stall::Kind::none;
}

// Whoever wakes a thread from a deep sleep may only be telling it that a disk is done: the
// interrupt that completed the request, or a thread of the kernel that this interrupt woke.
Actor Scheduler::disk_behind(Actor waker, Status& sleeper) {
  sleeper.woken_by_disk.reset();
  if (sleeper.letter != 'D' && sleeper.letter != 'I') return waker;
  const Cpu& cpu = cpus_[cpu_];
  if (waker.kind != Actor::Kind::thread) {
    if (cpu.marks.has_ended_io) sleeper.woken_by_disk = cpu.disk;
  } else if (completes_io(threads_[waker.id].comm)) {
    sleeper.woken_by_disk = statuses_[waker.id].woken_by_disk;
  }
  return sleeper.woken_by_disk && sleeper.letter == 'D'
             ? Actor{Actor::Kind::disk, *sleeper.woken_by_disk}
             : waker;
}

bool Scheduler::fill_time(const Cpu::Faults& faults) const {
  return seen_.faults.is_filled(time_since(faults.resumed_at), faults.resumed_at != faults.last);
}

[[gnu::noinline]] void Scheduler::add_fault(const Event& event, const Rule& rule, Cpu& cpu) {
  seen_.faults.add_fault(rule.key != nullptr ? decoder_.number(event, *rule.key) : 0);
  if (cpu.current == kNoThreadId || cpu.tid <= 0) return;
  if (seen_.raw_syscalls) status(cpu.current).mode = Mode::has_faulted;
  Cpu::Faults& faults = cpu.marks.faults;
  const bool is_filled = faults.stage != Cpu::Faults::Stage::none && fill_time(faults);
  if (is_filled) stalls_.push_back({faults.last, cpu.current, Stall::Kind::minor_faults});
  faults = {now_, now_, is_filled ? Cpu::Faults::Stage::burst : Cpu::Faults::Stage::first};
}

// An interrupt is a sample of what the thread does. If faults came thick and fast before it and go
// on at once after it, they have its time too, even where a hypervisor stopped the CPU meanwhile.
[[gnu::noinline]] void Scheduler::interrupt_faults(Cpu& cpu) {
  Cpu::Faults& faults = cpu.marks.faults;
  const bool is_sample =
      faults.stage == Cpu::Faults::Stage::burst && faults.resumed_at == faults.last;
  if (cpu.interrupt().kind == Actor::Kind::none && !is_sample && !fill_time(faults)) {
    faults = {};
  }
  faults.resumed_at = now_;
}

[[gnu::noinline]] void Scheduler::pass_stall(Stall::Kind next, Cpu& cpu) {
  seen_.stall_ends |= next == Stall::Kind::none;
  cpu.marks.faults = {};
  if (cpu.current == kNoThreadId || cpu.tid <= 0) return;
  Status& own = status(cpu.current);
  if (own.stall != Stall::Kind::none && next == Stall::Kind::none) {
    stalls_.push_back({own.stalled_at, cpu.current, own.stall});
  }
  own.stall = next;
  own.stalled_at = now_;
}

}  // namespace weft
