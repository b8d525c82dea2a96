#include "analysis/why/scheduler.h"

#include <algorithm>

#include "timeline/gaps.h"

namespace weft::why {
namespace {

using What = KernelAction::What;

constexpr std::int32_t kNetRx = 3;

}  // namespace

inline Scheduler::Cpu& Scheduler::cpu(std::int64_t key) {
  return cpus_.get(key, [key] { return Cpu{.number = key < 0 ? kNoCpu : std::int32_t(key)}; });
}

bool Scheduler::knows_every_cpu() {
  const std::deque<Cpu>& cpus = cpus_.values();
  return seen_.switches && std::all_of(cpus.begin(), cpus.end(), [&](const Cpu& cpu) {
           return cpu.current != nullptr || cpu.gap_until != INT64_MIN;
         });
}

void Scheduler::change(Task& task, State came_from, State state) {
  if (state_of(task) == State::lost) task.syscall = KernelAction::kNoNumber;
  task.came_from = came_from;
  task.state = state == State::running || now_ >= gap_until_ ? state : State::lost;
  task.losses = losses_;
  ++task.turn;
}

void Scheduler::lose(const Event& event, Cpu& own) {
  const std::int64_t until = end_of_gap(event);
  ++losses_;
  gap_until_ = std::max(gap_until_, until);
  const auto forget = [until](Cpu& cpu) {
    cpu = {.number = cpu.number, .breaks = cpu.breaks, .gap_until = std::max(cpu.gap_until, until)};
  };
  if (event.stream().cpu != kNoCpu) return forget(own);
  blind_until_ = std::max(blind_until_, until);
  std::for_each(cpus_.values().begin(), cpus_.values().end(), forget);
}

// Any event that says its thread shows who has a CPU whose last switch was not read.
void Scheduler::notice(const KernelAction& action, Cpu& cpu) {
  Task& author = task(action.tid);
  cpu.current = &author;
  if (action.tid == 0) return;
  change(author, State::running, State::running);
  author.cpu = &cpu;
}

// An event shows that the CPU's task has left it, by a switch that was not recorded.
void Scheduler::contradict(Cpu& cpu) {
  ++cpu.breaks;
  Task& stale = *cpu.current;
  if (stale.cpu == &cpu && stale.state == State::running)
    change(stale, State::runnable, State::unseen);
}

void Scheduler::switch_tasks(const Stream& stream, const KernelAction& action, Cpu& cpu) {
  Task& previous = task(action.tid);
  Task& next = task(action.target);
  // A second instance that records switches repeats each.
  if (cpu.current == &next && cpu.previous == action.tid && cpu.switched_in != &stream) return;
  seen_.switches = true;
  if (cpu.current != nullptr && cpu.current != &previous) contradict(cpu);
  if (action.tid > 0) {
    const TaskState leaving = action.leaving.state;
    change(previous, State::running,
           leaving == TaskState::runnable  ? State::runnable
           : leaving == TaskState::blocked ? State::blocked
                                           : State::ended);
    previous.cpu = &cpu;
    previous.is_uninterruptible = action.leaving.letter == "D";
    previous.is_named = true;
    if (previous.comm != action.comm) previous.comm = action.comm;
  }
  if (action.target > 0) {
    change(next, State::runnable, State::running);
    next.cpu = &cpu;
    next.waker = {};
    if (!std::exchange(next.is_named, true)) next.comm = action.target_comm;
  }
  cpu = {.number = cpu.number,
         .breaks = cpu.breaks,
         .current = &next,
         .gap_until = cpu.gap_until,
         .previous = action.tid,
         .switched_in = &stream};
}

Scheduler::Actor Scheduler::waker_of(const Event& event, const KernelAction& action,
                                     const Cpu& cpu) {
  constexpr auto kUnnamed = static_cast<std::int32_t>(KernelAction::kNoNumber);
  Actor interrupt = cpu.interrupt();
  const Field* field =
      flags_.get(event.type, [&] { return event.type->find_field("common_flags"); });
  if (field != nullptr) {
    const std::uint64_t flags = event.type->read(event, *field, scratch_).bits;
    const Agent agent = (flags & Selection::kHardIrqFlag) != 0   ? Agent::irq
                        : (flags & Selection::kSoftIrqFlag) != 0 ? Agent::softirq
                                                                 : Agent::none;
    if (agent != interrupt.agent) interrupt = {agent, kUnnamed};
  }
  // A thread that sends over loopback delivers the packet itself, in a softirq.
  const bool is_sender =
      interrupt == Actor{Agent::softirq, kNetRx} && seen_.irq_exits && !cpu.follows_irq;
  if (action.tid > 0 && (interrupt.agent == Agent::none || is_sender)) {
    return {Agent::thread, action.tid};
  }
  if (interrupt.agent != Agent::none) return interrupt;
  return action.tid == 0 ? Actor{Agent::irq, kUnnamed} : Actor{};
}

// Only `waking` runs in the waker for sure. It may come while the task is still on its way to
// sleep, and then the `wakeup` that follows ends the sleep.
void Scheduler::wake(const Event& event, const KernelAction& action, Cpu& cpu) {
  if (action.target <= 0) return;
  seen_.wakeups = true;
  Task& woken = task(action.target);
  if (!std::exchange(woken.is_named, true)) woken.comm = action.target_comm;
  const State state = state_of(woken);
  if (action.what == What::wakeup_new) {
    woken.syscall = KernelAction::kNoNumber;
    woken.comm = action.target_comm;
    change(woken, State::ended, State::runnable);
  } else if (state == State::running) {
    woken.waker = action.what == What::waking ? waker_of(event, action, cpu) : Actor{};
    return;
  } else if (state != State::runnable) {
    if (action.what == What::waking || woken.waker.agent == Agent::none ||
        state != State::blocked) {
      woken.waker = waker_of(event, action, cpu);
    }
    change(woken, State::blocked, State::runnable);
  }
  if (action.target_cpu >= 0) woken.cpu = &this->cpu(action.target_cpu);
}

void Scheduler::add_interrupt(const KernelAction& action, Cpu& cpu) {
  const auto number = static_cast<std::int32_t>(action.number);
  if (action.what == What::irq_entry) {
    // On arm64, an IPI comes inside a handler's events.
    ++cpu.irq_depth;
    cpu.irq = number;
  } else if (action.what == What::irq_exit) {
    cpu.irq_depth -= cpu.irq_depth != 0;
    cpu.follows_irq = cpu.follows_irq || cpu.softirq == kNoSoftirq;
    seen_.irq_exits = true;
  } else {
    cpu.irq_depth = 0;
    cpu.softirq = action.what == What::softirq_entry ? number : kNoSoftirq;
    seen_.softirq_exits = seen_.softirq_exits || action.what == What::softirq_exit;
  }
}

// A task enters or leaves the kernel or its guest, which it never does in an interrupt.
void Scheduler::add_transition(const KernelAction& action, Cpu& cpu) {
  cpu.irq_depth = 0;
  cpu.softirq = kNoSoftirq;
  cpu.follows_irq = false;
  if (cpu.current == nullptr) return;
  if (cpu.current->tid != action.tid && action.tid > 0) {
    contradict(cpu);
    notice(action, cpu);
  }
  if (action.what == What::syscall_entry) {
    cpu.current->syscall = action.number;
  } else if (action.what == What::syscall_exit) {
    cpu.current->syscall = KernelAction::kNoNumber;
    seen_.syscall_exits = true;
  } else {
    cpu.current->has_left_guest = action.what == What::guest_exit;
  }
}

void Scheduler::add(const Event& event) {
  const KernelAction& action = decoder_.decode(event);
  Cpu& own = cpu(action.cpu != kNoCpu ? action.cpu : -1 - std::int64_t{action.lane});
  now_ = event.ts;
  if (event.type->kind == Kind::lost) return lose(event, own);
  if (now_ < own.gap_until || now_ < blind_until_) return;
  if (action.what == What::task_switch) return switch_tasks(event.stream(), action, own);
  if (own.current == nullptr && event.tid >= 0) notice(action, own);
  switch (action.what) {
    case What::waking:
    case What::wakeup:
    case What::wakeup_new:
      return wake(event, action, own);
    case What::migration:
      if (Task& moved = task(action.target);
          action.target_cpu >= 0 && moved.state != State::running) {
        moved.cpu = &cpu(action.target_cpu);
      }
      return;
    case What::irq_entry:
    case What::irq_exit:
    case What::softirq_entry:
    case What::softirq_exit:
      return add_interrupt(action, own);
    case What::syscall_entry:
    case What::syscall_exit:
    case What::guest_entry:
    case What::guest_exit:
      return add_transition(action, own);
    default:
      return;
  }
}

}  // namespace weft::why
