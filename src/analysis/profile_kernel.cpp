#include "analysis/profile_kernel.h"

#include <fmt/core.h>

namespace weft::profiling {
namespace {

// The kernel follows calls 50 deep, so more means that exits are not being recorded.
constexpr std::size_t kMostCalls = 256;

}  // namespace

KernelPairer::KernelPairer(const Part& part, KernelFacts facts, ThreadDirectory& directory,
                           Ledger& ledger)
    : part_(part),
      facts_(std::move(facts)),
      directory_(directory),
      ledger_(ledger),
      woken_name_(ledger.name(PairKind::wakeup, "woken")),
      new_name_(ledger.name(PairKind::wakeup, "new")) {}

decltype(KernelPairer::Rule::step) KernelPairer::step_for(Meaning meaning) {
  switch (meaning) {
    case Meaning::none:
    case Meaning::stack:
    case Meaning::call_entry:
    case Meaning::migration:
    case Meaning::guest_entry:
    case Meaning::guest_exit:
      return nullptr;
    case Meaning::syscall_entry:
    case Meaning::raw_syscall_entry:
      return &KernelPairer::enter_syscall;
    case Meaning::syscall_exit:
    case Meaning::raw_syscall_exit:
      return &KernelPairer::exit_syscall;
    case Meaning::task_switch:
      return &KernelPairer::switch_tasks;
    case Meaning::waking:
    case Meaning::wakeup:
    case Meaning::wakeup_new:
      return &KernelPairer::wake;
    case Meaning::call_exit:
      return &KernelPairer::exit_function;
    default:
      return &KernelPairer::add_interrupt;
  }
}

KernelPairer::Rule KernelPairer::make_rule(const EventType& type) {
  Rule rule{meaning_of(type)};
  rule.step = step_for(rule.meaning);
  if (rule.name.empty()) return rule;
  const bool is_vector =
      rule.meaning == Meaning::vector_entry || rule.meaning == Meaning::vector_exit;
  rule.name_index = ledger_.name(is_vector ? PairKind::irq : PairKind::syscall, rule.name);
  return rule;
}

KernelPairer::Cpu& KernelPairer::cpu_of(const Stream& stream) {
  // perf's streams are CPUs too, though they do not say which.
  const std::uint64_t key = stream.cpu != kNoCpu ? static_cast<std::uint64_t>(stream.cpu)
                                                 : reinterpret_cast<std::uintptr_t>(&stream);
  return *cpus_.get(key, [&] {
    Cpu& cpu = cpu_storage_.emplace_back();
    cpu.idle.index = ledger_.task(part_, Thread{.tid = 0});
    return &cpu;
  });
}

inline KernelPairer::Task& KernelPairer::task_of(std::int32_t tid) {
  return tasks_.get(static_cast<std::uint32_t>(tid),
                    [&] { return Task{.index = ledger_.task(part_, tid)}; });
}

void KernelPairer::describe(Task& task, const Event& event) {
  const Thread& author = directory_.author_of(event);
  if (std::exchange(task.author, &author) != &author) task.index = ledger_.task(part_, author);
}

inline KernelPairer::Task& KernelPairer::author_of(const Event& event, std::int32_t tid) {
  Task& task = tid == 0 ? cpu_of(event.stream()).idle : task_of(tid);
  // Where there are switches, they keep the name up to date for less.
  if (event.tid > 0 && (task.author == nullptr || !sees_switches_)) describe(task, event);
  return task;
}

std::uint32_t KernelPairer::raw_syscall_name(const Event& event, const Rule& rule) {
  // A program may ask for any number, and each would cost an entry.
  constexpr std::uint32_t kUnknown = 1 << 13;
  const auto id = std::min(static_cast<std::uint32_t>(number(event, *rule.key)), kUnknown);
  return syscall_names_.get(id, [&] {
    return ledger_.name(PairKind::syscall, id == kUnknown ? "unknown" : syscall_name(id, facts_));
  });
}

// A trace may have both kinds of event for one call. The raw ones then make the pair.
Start* KernelPairer::enter_syscall(const Event& event, const Rule& rule, bool wanted) {
  const std::int32_t tid = thread_of(event);
  if (tid == kNoThread) return nullptr;
  Task& task = author_of(event, tid);
  const bool is_raw = rule.meaning == Meaning::raw_syscall_entry;
  if (!is_raw && task.syscall_is_raw && scope_.is_open(task.syscall)) return nullptr;
  task.syscall_is_raw = is_raw;
  const std::uint32_t name = is_raw ? raw_syscall_name(event, rule) : rule.name_index;
  scope_.open(task.syscall, {.ts = event.ts, .task = task.index, .name = name, .wanted = wanted},
              ledger_);
  return &task.syscall;
}

Start* KernelPairer::exit_syscall(const Event& event, const Rule& rule, bool /*wanted*/) {
  const std::int32_t tid = thread_of(event);
  if (tid == kNoThread || tid == 0) return nullptr;
  Task& task = task_of(tid);
  const bool is_raw = rule.meaning == Meaning::raw_syscall_exit;
  if (is_raw != task.syscall_is_raw) return nullptr;
  const std::uint32_t name = is_raw ? raw_syscall_name(event, rule) : rule.name_index;
  if (name == task.syscall.name || name == kAnyName) {
    scope_.close(task.syscall, event.ts, ledger_);
  } else {
    scope_.cancel(task.syscall);
  }
  return nullptr;
}

// The task has ended, and the next with its number is another.
void KernelPairer::renew(Task& task, std::int32_t tid) {
  for (Start* start : {&task.syscall, &task.off_cpu, &task.waking}) scope_.cancel(*start);
  for (Call& call : task.calls) scope_.cancel(call.start);
  task = {.index = ledger_.end_task(part_, tid, task.index)};
}

inline Start* KernelPairer::switch_out(const Event& event, const Rule& rule, bool wanted,
                                       std::int32_t tid) {
  Task& task = task_of(tid);
  if (tid == event.tid) describe(task, event);
  ledger_.rename(task.index, text(event, rule.text));
  const std::uint64_t bits = number(event, *rule.state);
  const Leaving& leaving = states_.get(bits & 0xffff, [&] {
    const auto [state, letter] = decode_state(bits & 0xffff, facts_);
    const PairKind kind = state == TaskState::runnable ? PairKind::preempted : PairKind::blocked;
    return Leaving{state, ledger_.name(kind, letter)};
  });
  if (leaving.state == TaskState::dead) {
    renew(task, tid);
    return nullptr;
  }
  task.activity = leaving.state == TaskState::blocked ? Activity::blocked : Activity::runnable;
  scope_.cancel(task.waking);
  scope_.open(task.off_cpu,
              {.ts = event.ts, .task = task.index, .name = leaving.name, .wanted = wanted},
              ledger_);
  return &task.off_cpu;
}

inline void KernelPairer::switch_in(const Event& event, const Rule& rule, std::int32_t tid) {
  Task& task = task_of(tid);
  if (task.activity == Activity::unknown) ledger_.rename(task.index, text(event, rule.next_comm));
  task.activity = Activity::running;
  const bool was_waking = scope_.close(task.waking, event.ts, ledger_);
  scope_.close(task.off_cpu, was_waking ? task.waking.ts : event.ts, ledger_);
}

Start* KernelPairer::switch_tasks(const Event& event, const Rule& rule, bool wanted) {
  const auto previous = static_cast<std::int32_t>(number(event, *rule.key));
  const auto next = static_cast<std::int32_t>(number(event, *rule.next));
  Cpu& cpu = cpu_of(event.stream());
  // A second instance that records switches repeats each.
  if (cpu.current != previous && cpu.current != next && cpu.current != kNoThread) {
    ++ledger_.profile().missing_switches;
  }
  cpu.current = next;
  sees_switches_ = true;
  if (next > 0) switch_in(event, rule, next);
  return previous > 0 ? switch_out(event, rule, wanted, previous) : nullptr;
}

Start* KernelPairer::wake(const Event& event, const Rule& rule, bool wanted) {
  const auto tid = static_cast<std::int32_t>(number(event, *rule.key));
  if (tid <= 0 || (rule.state != nullptr && number(event, *rule.state) == 0)) return nullptr;
  Task& task = task_of(tid);
  Start start{.ts = event.ts, .task = task.index, .name = woken_name_, .wanted = wanted};
  if (rule.meaning == Meaning::wakeup_new) {
    renew(task, tid);
    start.task = task.index;
    start.name = new_name_;
    ledger_.rename(task.index, text(event, rule.text));
  } else if (task.activity != Activity::blocked) {
    // A task may be woken before it has gone to sleep.
    return nullptr;
  } else if (rule.meaning == Meaning::waking) {
    if (!scope_.is_open(task.off_cpu)) return nullptr;
    scope_.open(task.waking, start, ledger_);
    return &task.waking;
  } else {
    // Only sched_waking runs in the waker for sure, so its stack is the telling one.
    if (scope_.cancel(task.waking)) start.stack = task.waking.stack;
    scope_.close(task.off_cpu, event.ts, ledger_);
  }
  task.activity = Activity::runnable;
  scope_.open(task.off_cpu, start, ledger_);
  return start.stack == kNoStack ? &task.off_cpu : nullptr;
}

std::uint32_t KernelPairer::irq_name(const Event& event, const Rule& rule, std::uint64_t irq) {
  // Devices may share a number.
  const std::string_view device = text(event, rule.text);
  return irq_names_.get(std::hash<std::string_view>()(device) / 2 + irq, [&] {
    return ledger_.name(PairKind::irq,
                        fmt::format("{}{}{}", irq, device.empty() ? "" : " ", device));
  });
}

Start* KernelPairer::add_interrupt(const Event& event, const Rule& rule, bool wanted) {
  Cpu& cpu = cpu_of(event.stream());
  const auto key =
      rule.key != nullptr ? static_cast<std::uint32_t>(number(event, *rule.key)) : rule.name_index;
  const auto place = [&](Interrupt kind) {
    return std::uint64_t{key} << 8 | static_cast<std::uint8_t>(kind);
  };
  const auto slot = [&](Interrupt kind) -> Start& {
    return cpu.interrupts.get(place(kind), [] { return Start(); });
  };
  const auto open = [&](Interrupt kind, std::uint32_t name) {
    Start& start = slot(kind);
    const std::uint32_t task = author_of(event, thread_of(event)).index;
    cpu.scope.open(start, {.ts = event.ts, .task = task, .name = name, .wanted = wanted}, ledger_);
    return &start;
  };
  const auto open_softirq = [&](Interrupt kind, PairKind shown) {
    return open(kind, softirq_names_.get(place(kind),
                                         [&] { return ledger_.name(shown, softirq_name(key)); }));
  };
  const auto close = [&](Interrupt kind) {
    cpu.scope.close(slot(kind), event.ts, ledger_);
    return nullptr;
  };
  switch (rule.meaning) {
    case Meaning::irq_entry:
      return open(Interrupt::irq, irq_name(event, rule, key));
    case Meaning::irq_exit:
      return close(Interrupt::irq);
    case Meaning::vector_entry:
      return open(Interrupt::vector, key);
    case Meaning::vector_exit:
      return close(Interrupt::vector);
    case Meaning::softirq_raise:
      // Raising one that is pending changes nothing.
      if (cpu.scope.is_open(slot(Interrupt::raised))) return nullptr;
      return open_softirq(Interrupt::raised, PairKind::softirq_wait);
    case Meaning::softirq_entry:
      close(Interrupt::raised);
      return open_softirq(Interrupt::softirq, PairKind::softirq);
    default:
      return close(Interrupt::softirq);
  }
}

void KernelPairer::enter_function(const Event& event, const Rule& rule, bool wanted,
                                  std::uint32_t stack) {
  const std::int32_t tid = thread_of(event);
  if (tid == kNoThread) return;
  Task& task = author_of(event, tid);
  if (task.calls.size() == kMostCalls) {
    for (Call& call : task.calls) scope_.cancel(call.start);
    task.calls.clear();
  }
  const std::uint64_t function = number(event, *rule.key);
  const std::uint32_t name = function_names_.get(std::min(function, UINT64_MAX - 1), [&] {
    const std::string_view symbol = part_.trace->symbol_at(function);
    return ledger_.name(PairKind::function,
                        symbol.empty() ? fmt::format("{:#x}", function) : symbol);
  });
  scope_.open(task.calls.emplace_back(Call{.function = function}).start,
              {.ts = event.ts, .task = task.index, .name = name, .stack = stack, .wanted = wanted},
              ledger_);
}

Start* KernelPairer::exit_function(const Event& event, const Rule& rule, bool /*wanted*/) {
  const std::int32_t tid = thread_of(event);
  if (tid == kNoThread) return nullptr;
  std::vector<Call>& calls = (tid == 0 ? cpu_of(event.stream()).idle : task_of(tid)).calls;
  const std::uint64_t function = number(event, *rule.key);
  const auto is_it = [&](const Call& call) { return call.function == function; };
  if (std::none_of(calls.rbegin(), calls.rend(), is_it)) return nullptr;
  for (; !is_it(calls.back()); calls.pop_back()) scope_.cancel(calls.back().start);
  scope_.close(calls.back().start, event.ts, ledger_);
  calls.pop_back();
  return nullptr;
}

void KernelPairer::lose(const Stream& stream, std::int64_t until) {
  scope_.lose(until, ledger_);
  Cpu& own = cpu_of(stream);
  for (Cpu& cpu : cpu_storage_) {
    if (&cpu != &own && stream.cpu != kNoCpu) continue;
    cpu.scope.lose(until, ledger_);
    cpu.current = kNoThread;
  }
}

}  // namespace weft::profiling
