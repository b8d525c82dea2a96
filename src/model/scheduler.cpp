#include "model/scheduler.h"

#include <algorithm>

#include "model/gaps.h"

namespace weft {
namespace {

using enum ThreadState;

std::uint64_t key_of(std::int32_t number, const Stream* stream) {
  return number != kNoCpu ? static_cast<std::uint32_t>(number)
                          : reinterpret_cast<std::uintptr_t>(stream);
}

// `implied` is what the event at a stint's end says of the time before it.
inline ThreadState in_hindsight(const Scheduler::Status& status, ThreadState implied,
                                bool has_wakeups) {
  const ThreadState believed = status.state;
  if (believed == implied) return believed;
  if (believed == unseen) {
    return is_known(implied) && (implied != runnable || has_wakeups) ? implied : unseen;
  }
  // Where wake-ups are not recorded, a blocked thread goes straight to running.
  const bool agrees = !is_known(believed) || (believed == blocked && implied == runnable);
  return agrees ? believed : missing;
}

// Empty for a live trace, which cannot tell.
std::set<std::int32_t> cpus_with_events(const Part& part) {
  std::set<std::int32_t> cpus;
  for (std::unique_ptr<Source>& owned : part.trace->open_sources(part.time)) {
    const std::unique_ptr<Source> source = std::move(owned);
    if (Batch batch; source->read(batch, 1)) cpus.insert(batch.events[0].stream().cpu);
  }
  return cpus;
}

std::int32_t listed_process_of(const ThreadInfo& thread, const Part& part) {
  for (auto record = part.threads.rbegin(); record != part.threads.rend(); ++record) {
    if (record->tid == thread.tid && record->pid != 0) return record->pid;
  }
  const auto listed = part.trace->groups.find(thread.tid);
  return listed != part.trace->groups.end() ? listed->second : kNoThread;
}

bool describes(const Part& part, std::string_view name, Meaning meaning) {
  return std::ranges::any_of(part.trace->types(), [&](const EventType* type) {
    return type->name.ends_with(name) && meaning_of(*type).meaning == meaning;
  });
}

}  // namespace

bool has_switches(const Part& part) {
  return describes(part, "sched_switch", Meaning::task_switch) ||
         describes(part, "switch_out", Meaning::switch_out);
}

bool has_throttles(const Part& part) {
  return describes(part, "throttle_cfs_rq", Meaning::throttle);
}

Scheduler::Scheduler(const Part& part, KernelFacts facts, ThreadTable& threads,
                     const Checkpoint& from)
    : part_(part),
      threads_(threads),
      decoder_(std::move(facts), from.names),
      has_switches_(has_switches(part)),
      has_one_sided_switches_(describes(part, "switch_out", Meaning::switch_out)),
      seen_(from.seen),
      cpus_(from.cpus.rows()),
      statuses_(from.statuses.rows()),
      status_count_(statuses_.size()) {
  low_cpu_ids_.fill(kNoCpuId);
  // An ftrace file describes events that it never had, but there all wake-ups have flags.
  bool has_timers = false;
  bool has_irqs = false;
  for (const EventType* type : part.trace->types()) {
    const std::string_view name = type->name;
    has_timers |= name.ends_with("hrtimer_expire_entry") || name.ends_with("local_timer_entry");
    has_irqs |= name.ends_with("irq_handler_entry");
  }
  hides_interrupts_ = !has_timers || !has_irqs;
  for (CpuId id = 0; id < cpus_.size(); ++id) {
    cpu_ids_.get(key_of(cpus_[id].number, cpus_[id].stream), [id] { return id; });
  }
  for (ThreadId id = 0; id < statuses_.size(); ++id) {
    if (statuses_[id].is_listed) placed_.push_back(id);
  }
}

Scheduler::Scheduler(const Part& part, KernelFacts facts, ThreadTable& threads)
    : Scheduler(part, std::move(facts), threads, {}) {}

Scheduler::Checkpoint Scheduler::checkpoint() {
  return {decoder_.save(), cpu_saver_.save(cpus_), status_saver_.save(statuses_), seen_};
}

bool Scheduler::knows_every_cpu() const {
  return seen_.switches && std::ranges::all_of(cpus_, [](const Cpu& cpu) {
           return cpu.current != kNoThreadId || cpu.gap_until != INT64_MIN;
         });
}

[[gnu::noinline]] void Scheduler::add_statuses() {
  status_count_ = threads_.all().size();
  statuses_.resize(status_count_, {.state = seen_.losses ? lost : unseen});
}

[[gnu::noinline]] CpuId Scheduler::find_cpu(std::int32_t number, const Stream* stream) {
  const CpuId id = cpu_ids_.get(key_of(number, stream), [this, number, stream] {
    cpus_.push_back({.number = number,
                     .stream = number == kNoCpu ? stream : nullptr,
                     .gap_until = seen_.blind_until});
    return static_cast<CpuId>(cpus_.size() - 1);
  });
  if (is_low(number)) low_cpu_ids_[number] = id;
  return id;
}

// A few events follow a thread's last switch, so only one that places a thread renews its number.
inline ThreadId Scheduler::living_holder_of(std::int32_t tid) {
  const ThreadId holder = holder_of(tid);
  return threads_[holder].has_ended ? threads_.renew(holder) : holder;
}

// Until a thread has written a program event, only its trace's lists know its process.
std::int32_t Scheduler::process_of(ThreadId thread) {
  if (threads_[thread].pid != kNoThread) return threads_[thread].pid;
  Status& own = status(thread);
  if (own.pid == 0) own.pid = listed_process_of(threads_[thread], part_);
  return own.pid;
}

bool Scheduler::awaits_absent_cpu(const Status& status) {
  if (!has_waited_long(status) || status.cpu == kNoCpuId) return false;
  const Cpu& cpu = cpus_[status.cpu];
  if (cpu.tid != kNoThread) return false;
  // Reading may have begun after the CPU's last event.
  if (!recorded_cpus_) recorded_cpus_ = cpus_with_events(part_);
  return !recorded_cpus_->empty() && !recorded_cpus_->contains(kNoCpu) &&
         !recorded_cpus_->contains(cpu.number);
}

[[gnu::noinline]] void Scheduler::judge_wait(const Status& status, Stint& stint) {
  if (awaits_absent_cpu(status)) stint.state = missing;
  // After a migration that was not recorded, the first CPU's idling shows nothing.
  const bool has_strayed = stint.next == running && status.cpu != cpu_;
  if (stint.state != runnable || (has_strayed && status.throttle == Throttle::none)) return;
  stint.throttle = judge_throttle(status);
  if (stint.throttle == Throttle::none) return;
  const bool is_inferred = stint.throttle == Throttle::some_limit;
  stalls_.push_back({stint.begin, stint.thread,
                     is_inferred ? Stall::Kind::probably_throttled : Stall::Kind::throttled});
}

[[gnu::always_inline]] inline Scheduler::Status& Scheduler::change(ThreadId thread,
                                                                   ThreadState implied,
                                                                   ThreadState next,
                                                                   Stint::End end) {
  Status& own = status(thread);
  if (now_ < seen_.gap_until && next != ended) [[unlikely]] {
    if (next != running || now_ < cpus_[cpu_].gap_until) next = lost;
  }
  // Not as a whole: a wide load would wait for the parts that were just stored.
  Stint& stint = stints_.emplace_back();
  stint.begin = own.since;
  stint.thread = thread;
  stint.cpu = own.cpu;
  stint.believed = own.state;
  stint.state = in_hindsight(own, implied, seen_.wakeups);
  stint.next = next;
  stint.end = end;
  if (has_waited_long(own)) [[unlikely]] {
    judge_wait(own, stint);
  }
  if (own.state == lost) [[unlikely]] {
    own.syscall = kNoNumber;
    own.mode = Mode::unknown;
    own.stall = Stall::Kind::none;
    own.throttle = Throttle::none;
    own.woken_by_disk.reset();
  }
  own.since = now_;
  own.state = next;
  if (!own.is_listed) [[unlikely]] {
    own.is_listed = true;
    placed_.push_back(thread);
  }
  return own;
}

[[gnu::noinline]] void Scheduler::split_wait(ThreadId thread) {
  change(thread, runnable, runnable);
}

[[gnu::noinline]] void Scheduler::lose(const Event& event) {
  const std::int64_t until = end_of_gap(event);
  seen_.gap_until = std::max(seen_.gap_until, until);
  const bool is_everywhere = event.stream().cpu == kNoCpu;
  if (is_everywhere) seen_.blind_until = std::max(seen_.blind_until, until);
  for (Cpu& cpu : is_everywhere ? std::span(cpus_) : std::span(cpus_).subspan(cpu_, 1)) {
    cpu = {.number = cpu.number,
           .stream = cpu.stream,
           .breaks = cpu.breaks,
           .gap_until = std::max(cpu.gap_until, until),
           .last_idled = cpu.last_idled};
  }
  // Any CPU may end the throttling of another's queue.
  for (Cpu& cpu : cpus_) cpu.throttled.clear();
  if (!std::exchange(seen_.losses, true)) {
    for (ThreadId id = 0; id < statuses_.size(); ++id) {
      if (!std::exchange(statuses_[id].is_listed, true)) placed_.push_back(id);
    }
  }
  std::erase_if(placed_, [this](ThreadId id) {
    Status& own = statuses_[id];
    if (own.state == running && cpus_[own.cpu].current == id) return false;
    if (own.state != lost && own.state != ended) change(id, own.state, lost, Stint::End::gap);
    own.is_listed = false;
    return true;
  });
}

// Between the two sides of a switch, an event may be either thread's.
[[gnu::noinline]] bool Scheduler::may_place_its_thread() {
  const Meaning meaning = action_.meaning;
  if (!has_one_sided_switches_) return has_switches_ || meaning != Meaning::sample;
  return meaning != Meaning::switch_in && meaning != Meaning::switch_out &&
         meaning != Meaning::task_exit && status(holder_of(action_.tid)).state < running;
}

// Any event that says its thread shows who has a CPU whose last switch was not read.
[[gnu::noinline]] void Scheduler::notice(Cpu& cpu) {
  cpu.tid = action_.tid;
  cpu.current = living_holder_of(cpu.tid);
  if (cpu.tid == 0) return;
  const Status& own = status(cpu.current);
  const bool is_elsewhere = own.state == running && own.cpu != cpu_;
  change(cpu.current, is_elsewhere ? missing : running, running).cpu = cpu_;
}

// An event shows that the CPU's thread has left it, by a switch that was not recorded.
[[gnu::noinline]] void Scheduler::contradict(Cpu& cpu) {
  ++cpu.breaks;
  seen_.missing_switches += seen_.switches;
  const Status& stale = status(cpu.current);
  if (stale.cpu == cpu_ && stale.state == running) change(cpu.current, missing, missing);
}

[[gnu::always_inline]] inline void Scheduler::leave(Cpu& cpu, std::int32_t tid,
                                                    LeavingState leaving, std::string_view comm) {
  ThreadId thread = cpu.current;
  if (thread == kNoThreadId || cpu.tid != tid) [[unlikely]] {
    if (thread != kNoThreadId) contradict(cpu);
    if (tid > 0) thread = living_holder_of(tid);
  }
  if (tid <= 0) return;
  threads_.name(thread, comm);
  const Status& before = status(thread);
  const bool is_elsewhere = before.state == running && before.cpu != cpu_;
  const ThreadState next = leaving.state == TaskState::runnable  ? runnable
                           : leaving.state == TaskState::blocked ? blocked
                                                                 : ended;
  Status& own = change(thread, is_elsewhere ? missing : running, next);
  own.cpu = cpu_;
  own.letter = leaving.letter;
  own.queued_at = now_;
  own.throttle = Throttle::none;
  if (cpu.marks.throttled_queue != 0) [[unlikely]] {
    throttle_group(thread, cpu_);
  }
  if (next == ended) threads_.end(thread);
}

[[gnu::always_inline]] inline ThreadId Scheduler::enter(Cpu& cpu, std::int32_t tid) {
  const ThreadId thread = living_holder_of(tid);
  if (tid > 0) {
    Status& own = change(thread, runnable, running);
    own.cpu = cpu_;
    own.early_waker = {};
    own.is_new = false;
    if (!cpu.throttled.empty()) [[unlikely]] {
      acquit_groups(cpu, thread);
    }
  }
  cpu.current = now_ >= cpu.gap_until ? thread : kNoThreadId;
  cpu.tid = tid;
  cpu.irq_depth = 0;
  cpu.softirq = kNoNumber;
  cpu.marks = {};
  if (tid == 0) cpu.last_idled = now_;
  return thread;
}

[[gnu::flatten]] void Scheduler::switch_threads(const Event& event, const Rule& rule, Cpu& cpu) {
  decoder_.decode_switch(event, rule, action_);
  const Stream* stream = &event.stream();
  // A second instance that records switches repeats each.
  if (cpu.tid == action_.target && cpu.previous == action_.tid && cpu.switched_in != stream) return;
  seen_.switches = true;
  leave(cpu, action_.tid, action_.leaving, action_.comm);
  if (action_.tid > 0 && action_.leaving.state == TaskState::runnable)
    judge_preemption(event, rule);
  const ThreadId next = enter(cpu, action_.target);
  if (!threads_[next].is_scheduled && action_.target > 0) [[unlikely]] {
    threads_.name(next, decoder_.target_comm(event, rule));
  }
  cpu.previous = action_.tid;
  cpu.switched_in = stream;
}

Scheduler::Cpu& Scheduler::begin_side(std::int32_t number) {
  begin_step(now_, cpu_for(number, nullptr));
  seen_.switches = true;
  return cpus_[cpu_];
}

// A sched_switch may have told of both sides already.
[[gnu::noinline]] void Scheduler::switch_one_side(const Event& event, const Rule& rule, Cpu& cpu) {
  const bool is_current = cpu.current != kNoThreadId && cpu.tid == action_.tid;
  if (rule.meaning == Meaning::switch_in) {
    if (is_current || event.tid == kNoThread) return;
    Cpu& own = begin_side(cpu.number);
    if (own.current != kNoThreadId && own.tid != 0) contradict(own);
    return threads_.name(enter(own, action_.tid), "");
  }
  if (cpu.switched_in != nullptr && !is_current && cpu.previous == action_.tid) return;
  // A thread gives up its number before it leaves the CPU for the last time.
  if (rule.meaning == Meaning::task_exit || event.tid == kNoThread) {
    if (event.tid == kNoThread && cpu.switched_in != nullptr) return;
    action_.leaving = {TaskState::dead, 'X'};
  } else if (decoder_.number(event, *rule.state) != 0) {
    action_.leaving = {TaskState::runnable, 'R'};
  } else {
    action_.leaving = {TaskState::blocked, 'S'};
  }
  Cpu& own = begin_side(cpu.number);
  leave(own, action_.tid, action_.leaving, "");
  own.current = kNoThreadId;
  own.tid = kNoThread;
}

Actor Scheduler::waker_of(const Event& event, const Rule& rule) {
  constexpr Actor kReceiving{Actor::Kind::softirq, 3};  // NET_RX
  const Cpu& cpu = cpus_[cpu_];
  Actor interrupt = cpu.interrupt();
  if (cpu.marks.timers != 0 && interrupt.kind == Actor::Kind::none) {
    interrupt = {Actor::Kind::irq, decoder_.timer_irq()};
  }
  if (rule.flags != nullptr) {
    const std::uint64_t flags = decoder_.number(event, *rule.flags);
    const Actor::Kind kind = (flags & Selection::kHardIrqFlag) != 0   ? Actor::Kind::irq
                             : (flags & Selection::kSoftIrqFlag) != 0 ? Actor::Kind::softirq
                                                                      : Actor::Kind::none;
    if (kind != interrupt.kind) interrupt = {kind, kNoNumber};
  }
  // A thread that sends over loopback delivers the packet itself, in a softirq. After a tick, that
  // softirq may also be work that was put off, unless the thread is sending.
  const bool is_sender =
      interrupt == kReceiving && seen_.irq_exits && !cpu.marks.follows_device &&
      cpu.marks.timers == 0 &&
      (!cpu.marks.follows_tick || decoder_.habits_of(status(thread()).syscall).sends);
  if (action_.tid > 0 && (interrupt.kind == Actor::Kind::none || is_sender)) {
    return {Actor::Kind::thread, thread()};
  }
  if (interrupt.kind != Actor::Kind::none) return interrupt;
  return action_.tid == 0 ? Actor{Actor::Kind::irq, kNoNumber} : Actor{};
}

// A new thread has taken the number, even if the end of `holder` was not recorded.
[[gnu::noinline]] ThreadId Scheduler::start_thread(ThreadId holder) {
  // A second instance repeats the wake-up.
  if (status(holder).is_new) return holder;
  ThreadId thread = holder;
  if (threads_[holder].is_scheduled || threads_[holder].has_written) {
    change(holder, missing, ended);
    thread = threads_.renew(holder);
  }
  Status& own = status(thread);
  own = {.is_new = true, .is_listed = own.is_listed};
  return thread;
}

// Only `waking` runs in the waker for sure. It may come while the thread is still on its way to
// sleep, and then the `wakeup` that follows ends the sleep.
[[gnu::noinline, gnu::flatten]] void Scheduler::wake(const Event& event, const Rule& rule) {
  decoder_.decode_move(event, rule, action_);
  if (action_.target <= 0 || (rule.state != nullptr && decoder_.id(event, *rule.state) == 0)) {
    action_.meaning = Meaning::none;
    return;
  }
  seen_.wakeups = true;
  const bool is_birth = rule.meaning == Meaning::wakeup_new;
  ThreadId thread = living_holder_of(action_.target);
  if (is_birth) thread = start_thread(thread);
  if (!threads_[thread].is_scheduled) threads_.name(thread, decoder_.target_comm(event, rule));
  const Status& before = status(thread);
  const bool is_waking = rule.meaning == Meaning::waking;
  if (before.state == running) {
    const Actor waker = is_waking ? waker_of(event, rule) : Actor{};
    status(thread).early_waker = waker;
    return;
  }
  if (before.state != runnable || awaits_absent_cpu(before)) {
    const bool was_early =
        !is_waking && before.state == blocked && before.early_waker.kind != Actor::Kind::none;
    Actor waker = was_early ? before.early_waker : waker_of(event, rule);
    // A process that exits wakes its other threads only so that they can die.
    if (waker.kind == Actor::Kind::thread &&
        decoder_.habits_of(status(waker.id).syscall).ends_process) {
      const std::int32_t pid = process_of(thread);
      if (pid != kNoThread && pid == process_of(waker.id)) waker = {};
    }
    Status& own = change(thread, is_birth ? unseen : blocked, runnable, Stint::End::wakeup);
    Stint& sleep = stints_.back();
    sleep.waker = disk_behind(waker, own);
    const Actor::Kind ender = sleep.waker.kind;
    if (sleep.believed == blocked && sleeps_in_fault(own) && ender != Actor::Kind::thread &&
        ender != Actor::Kind::none && !is_timeout(sleep.waker)) {
      stalls_.push_back({sleep.begin, thread, Stall::Kind::major_fault});
    }
    own.doubt = ender == Actor::Kind::thread && rule.flags == nullptr && hides_interrupts_
                    ? Doubt::awaits_result
                    : Doubt::none;
  }
  Status& own = statuses_[thread];
  own.throttle = Throttle::none;
  own.queued_at = is_waking ? INT64_MAX : now_;
  if (action_.target_cpu >= 0) own.cpu = cpu_for(action_.target_cpu, nullptr);
  if (cpus_[cpu_].marks.throttled_queue != 0 && !is_waking) throttle_group(thread, own.cpu);
}

[[gnu::noinline]] void Scheduler::settle_doubt(const Event& event, const Rule& rule,
                                               Status& status) {
  const bool has_timed_out =
      rule.result != nullptr &&
      decoder_.habits_of(action_.number != kNoNumber ? action_.number : status.syscall)
          .has_timed_out(static_cast<std::int64_t>(decoder_.number(event, *rule.result)));
  status.doubt = has_timed_out ? Doubt::timed_out : Doubt::stays;
}

[[gnu::noinline]] void Scheduler::migrate(const Event& event, const Rule& rule) {
  decoder_.decode_move(event, rule, action_);
  if (action_.target_cpu < 0) return;
  seen_.migrations = true;
  const ThreadId thread = holder_of(action_.target);
  Status& moved = status(thread);
  if (moved.state == running) return;
  if (awaits_absent_cpu(moved)) change(thread, missing, runnable);
  moved.throttle = judge_throttle(moved);
  moved.queued_at = std::max(moved.queued_at, now_);
  moved.cpu = cpu_for(action_.target_cpu, nullptr);
}

void Scheduler::add_other(const Event& event, const Rule& rule, Cpu& cpu) {
  // Inside its own gap a CPU's interrupts are not followed, since any exit may be lost.
  const auto is_followed = [&] { return now_ >= cpu.gap_until; };
  const auto pass_interrupt_boundary = [&] {
    cpu.marks.throttled_queue = 0;
    if (cpu.marks.faults.stage != Cpu::Faults::Stage::none) interrupt_faults(cpu);
  };
  switch (rule.meaning) {
    case Meaning::waking:
    case Meaning::wakeup:
    case Meaning::wakeup_new:
      return wake(event, rule);
    case Meaning::switch_in:
    case Meaning::switch_out:
    case Meaning::task_exit:
      return switch_one_side(event, rule, cpu);
    case Meaning::migration:
      return migrate(event, rule);
    case Meaning::membership:
      action_.target = decoder_.id(event, *rule.key);
      if (action_.target <= 0) return;
      return threads_.put_in_process(living_holder_of(action_.target),
                                     decoder_.id(event, *rule.next));
    case Meaning::raw_syscall_entry:
      decoder_.decode_raw_syscall(event, rule, action_);
      seen_.raw_syscalls = true;
      cpu.called_at = now_;
      return enter_syscall(cpu);
    case Meaning::raw_syscall_exit:
      decoder_.decode_raw_syscall(event, rule, action_);
      if (Status* own = exit_syscall(event, rule, cpu); own != nullptr && seen_.raw_syscalls) {
        own->mode = Mode::user;
        if (own->since <= cpu.called_at) seen_.faults.add_call(time_since(cpu.called_at));
      }
      return;
    case Meaning::page_fault:
      return add_fault(event, rule, cpu);
    case Meaning::throttle:
      // Work that the CPU then pulls from others may be throttled too, before the switch.
      if (cpu.marks.throttled_queue == 0)
        cpu.marks.throttled_queue = decoder_.number(event, *rule.key);
      return;
    case Meaning::unthrottle:
      return unthrottle_group(decoder_.number(event, *rule.key));
    case Meaning::reclaim_entry:
      return pass_stall(Stall::Kind::reclaim, cpu);
    case Meaning::compaction_entry:
      return pass_stall(Stall::Kind::compaction, cpu);
    case Meaning::memory_exit:
      return pass_stall(Stall::Kind::none, cpu);
    case Meaning::io_done:
      cpu.marks.has_ended_io = is_followed();
      cpu.disk = decoder_.id(event, *rule.key);
      return;
    case Meaning::timer_entry:
      cpu.marks.timers += is_followed() && cpu.marks.timers != UINT8_MAX;
      return;
    case Meaning::timer_exit:
      cpu.marks.timers -= cpu.marks.timers != 0;
      return;
    case Meaning::guest_entry:
    case Meaning::guest_exit:
      if (Status* own = pass_kernel_boundary(cpu)) {
        own->has_left_guest = rule.meaning == Meaning::guest_exit;
      }
      return;
    case Meaning::irq_entry:
    case Meaning::vector_entry:
      pass_interrupt_boundary();
      action_.key = rule.number;
      if (rule.key != nullptr) decoder_.decode_irq_entry(event, rule, action_);
      // On arm64, an IPI comes inside a handler's events.
      cpu.irq_depth += is_followed();
      cpu.irq = action_.number;
      cpu.marks.has_ended_io &= cpu.softirq != kNoNumber;
      return;
    case Meaning::irq_exit:
    case Meaning::vector_exit:
      pass_interrupt_boundary();
      action_.key = rule.key != nullptr ? static_cast<std::uint32_t>(decoder_.id(event, *rule.key))
                                        : rule.number;
      cpu.irq_depth -= cpu.irq_depth != 0;
      if (cpu.softirq == kNoNumber) {
        const bool was_tick = decoder_.is_tick(rule.key != nullptr ? cpu.irq : rule.number);
        (was_tick ? cpu.marks.follows_tick : cpu.marks.follows_device) = true;
        cpu.marks.has_ended_io = false;
      }
      seen_.irq_exits = true;
      return;
    case Meaning::softirq_raise:
    case Meaning::softirq_entry:
    case Meaning::softirq_exit:
      action_.key = action_.number = decoder_.id(event, *rule.key);
      if (rule.meaning == Meaning::softirq_raise) return;
      pass_interrupt_boundary();
      cpu.marks.timers = 0;
      cpu.marks.has_ended_io = false;
      cpu.irq_depth = 0;
      cpu.softirq =
          rule.meaning == Meaning::softirq_entry && is_followed() ? action_.number : kNoNumber;
      seen_.softirq_exits = seen_.softirq_exits || rule.meaning == Meaning::softirq_exit;
      return;
    case Meaning::call_entry:
    case Meaning::call_exit:
      action_.key = decoder_.number(event, *rule.key);
      return;
    case Meaning::loss:
      return lose(event);
    default:
      return;
  }
}

}  // namespace weft
