#include "analysis/profile_kernel.h"

#include <fmt/core.h>

#include "model/gaps.h"

namespace weft::profiling {
namespace {

// The kernel follows calls 50 deep, so more means that exits are not being recorded.
constexpr std::size_t kMostCalls = 256;

}  // namespace

KernelPairer::KernelPairer(const Part& part, Scheduler& scheduler, ThreadTable& threads,
                           ThreadDirectory& directory, Ledger& ledger)
    : part_(part),
      scheduler_(scheduler),
      threads_(threads),
      directory_(directory),
      ledger_(ledger),
      woken_name_(ledger.name(PairKind::wakeup, "woken")),
      new_name_(ledger.name(PairKind::wakeup, "new")) {}

inline KernelPairer::Cpu& KernelPairer::cpu() {
  while (cpus_.size() <= scheduler_.cpu()) cpus_.push_back(std::make_unique<Cpu>());
  return *cpus_[scheduler_.cpu()];
}

[[gnu::noinline]] void KernelPairer::add_pairs(ThreadId thread) {
  pairs_.resize(threads_.all().size());
  if (spare_pairs_.empty()) spare_pairs_.push_back(&pair_storage_.emplace_back());
  pairs_[thread] = spare_pairs_.back();
  spare_pairs_.pop_back();
}

[[gnu::always_inline]] inline KernelPairer::Pairs& KernelPairer::pairs_of(ThreadId thread) {
  if (thread >= pairs_.size() || pairs_[thread] == nullptr) add_pairs(thread);
  return *pairs_[thread];
}

// Each CPU has an idle task of its own.
inline KernelPairer::Pairs& KernelPairer::pairs_of(const KernelAction& action, ThreadId thread) {
  return action.tid == 0 ? cpu().idle : pairs_of(thread);
}

// Without switches, only an author can tell that a number has gone to another thread.
inline ThreadId KernelPairer::thread_of(const KernelAction& action) {
  return scheduler_.seen().switches ? scheduler_.thread() : scheduler_.holder_of(action.tid);
}

[[gnu::noinline]] ThreadId KernelPairer::look_up_author(const Event& event) {
  return threads_.id_of(event.stream(), directory_.author_of(event));
}

ThreadId KernelPairer::author_of(const Event& event) {
  const ThreadId thread = scheduler_.thread();
  // Where there are switches, they keep the name up to date for less.
  if (event.tid <= 0 || (scheduler_.seen().switches && threads_[thread].has_written)) return thread;
  return look_up_author(event);
}

template <class Text>
inline std::uint32_t KernelPairer::name(PairKind kind, std::uint32_t number, Text text) {
  return names_.get(std::uint64_t{number} << 8 | static_cast<std::uint8_t>(kind),
                    [this, kind, text] { return ledger_.name(kind, text()); });
}

// A trace may have both kinds of event for one call. The raw ones then make the pair.
inline Start* KernelPairer::enter_syscall(const Event& event, const KernelAction& action,
                                          bool wanted) {
  if (action.tid == kNoThread) return nullptr;
  const ThreadId thread = author_of(event);
  Pairs& pairs = pairs_of(action, thread);
  const bool is_raw = action.meaning == Meaning::raw_syscall_entry;
  if (!is_raw && pairs.syscall_is_raw && scope_.is_open(pairs.syscall)) return nullptr;
  pairs.syscall_is_raw = is_raw;
  pairs.syscall_number = action.number;
  const std::uint32_t call = name(PairKind::syscall, action.number, [this, number = action.number] {
    return scheduler_.decoder().syscall_name(number);
  });
  scope_.open(pairs.syscall, {.ts = event.ts, .task = thread, .name = call, .wanted = wanted},
              ledger_);
  return &pairs.syscall;
}

inline void KernelPairer::exit_syscall(const Event& event, const KernelAction& action) {
  if (action.tid == kNoThread || action.tid == 0) return;
  Pairs& pairs = pairs_of(thread_of(action));
  if (pairs.syscall_is_raw != (action.meaning == Meaning::raw_syscall_exit)) return;
  if (action.number == pairs.syscall_number || action.number == kNoNumber) {
    scope_.close(pairs.syscall, event.ts, ledger_);
  } else {
    scope_.cancel(pairs.syscall);
  }
}

[[gnu::noinline]] void KernelPairer::charge(const Stall& stall, std::int64_t end, bool wanted) {
  const std::uint32_t text = name(PairKind::stall, static_cast<std::uint32_t>(stall.kind),
                                  [kind = stall.kind] { return name_of(kind); });
  ledger_.charge({.ts = stall.begin, .task = stall.thread, .name = text, .wanted = wanted}, end);
}

[[gnu::noinline]] void KernelPairer::retire(ThreadId thread) {
  Pairs& pairs = pairs_of(thread);
  for (Start* start : {&pairs.syscall, &pairs.off_cpu, &pairs.waking}) scope_.cancel(*start);
  for (Call& call : pairs.calls) scope_.cancel(call.start);
  pairs = {};
  spare_pairs_.push_back(std::exchange(pairs_[thread], nullptr));
  ledger_.shrink(thread);
}

// As trace-cmd does, this counts a thread as blocked until its wake-up is complete.
inline Start* KernelPairer::complete_wakeup(Pairs& pairs, Start start) {
  // Only sched_waking runs in the waker for sure, so its stack is the telling one.
  if (scope_.cancel(pairs.waking)) start.stack = pairs.waking.stack;
  scope_.close(pairs.off_cpu, start.ts, ledger_);
  scope_.open(pairs.off_cpu, start, ledger_);
  return start.stack == kNoStack ? &pairs.off_cpu : nullptr;
}

inline Start* KernelPairer::end_stint(const Event& event, const KernelAction& action,
                                      const Stint& stint, bool wanted) {
  if (stint.goes_on()) return nullptr;
  Pairs& pairs = pairs_of(stint.thread);
  if (stint.state != stint.believed) [[unlikely]] {
    scope_.cancel(pairs.waking);
    scope_.cancel(pairs.off_cpu);
  }
  Start start{.ts = event.ts, .task = stint.thread, .name = woken_name_, .wanted = wanted};
  if (stint.end == Stint::End::wakeup) {
    if (action.meaning == Meaning::wakeup_new) {
      start.name = new_name_;
    } else if (stint.believed == ThreadState::unseen) {
      return nullptr;
    }
    if (action.meaning != Meaning::waking) return complete_wakeup(pairs, start);
    if (stint.next == ThreadState::lost) return nullptr;
    scope_.open(pairs.waking, start, ledger_);
    return &pairs.waking;
  }
  const bool leaves =
      (action.meaning == Meaning::task_switch || action.meaning == Meaning::switch_out) &&
      threads_[stint.thread].tid == action.tid;
  if (leaves && !threads_[stint.thread].has_written && event.tid == action.tid) {
    look_up_author(event);
  }
  if (stint.next == ThreadState::ended) {
    retire(stint.thread);
    return nullptr;
  }
  if (!leaves) {
    const bool was_waking = scope_.close(pairs.waking, event.ts, ledger_);
    scope_.close(pairs.off_cpu, was_waking ? pairs.waking.ts : event.ts, ledger_);
    return nullptr;
  }
  const char letter = action.leaving.letter;
  start.name =
      name(action.leaving.state == TaskState::runnable ? PairKind::preempted : PairKind::blocked,
           letter, [letter] { return std::string(1, letter); });
  scope_.open(pairs.off_cpu, start, ledger_);
  return &pairs.off_cpu;
}

[[gnu::noinline]] Start* KernelPairer::add_interrupt(const Event& event, const KernelAction& action,
                                                     bool wanted) {
  Cpu& own = cpu();
  const auto slot = [&](Interrupt kind) -> Start& {
    return own.interrupts.get(action.key << 8 | static_cast<std::uint8_t>(kind),
                              [] { return Start(); });
  };
  const auto open = [&](Interrupt kind, PairKind shown) {
    const std::uint32_t text = name(shown, action.number, [this, shown, number = action.number] {
      return shown == PairKind::irq ? scheduler_.decoder().irq_name(number) : softirq_name(number);
    });
    Start& start = slot(kind);
    own.scope.open(
        start, {.ts = event.ts, .task = author_of(event), .name = text, .wanted = wanted}, ledger_);
    return &start;
  };
  const auto close = [&](Interrupt kind) {
    own.scope.close(slot(kind), event.ts, ledger_);
    return nullptr;
  };
  switch (action.meaning) {
    case Meaning::irq_entry:
      return open(Interrupt::irq, PairKind::irq);
    case Meaning::irq_exit:
      return close(Interrupt::irq);
    case Meaning::vector_entry:
      return open(Interrupt::vector, PairKind::irq);
    case Meaning::vector_exit:
      return close(Interrupt::vector);
    case Meaning::softirq_raise:
      // Raising one that is pending changes nothing.
      if (own.scope.is_open(slot(Interrupt::raised))) return nullptr;
      return open(Interrupt::raised, PairKind::softirq_wait);
    case Meaning::softirq_entry:
      close(Interrupt::raised);
      return open(Interrupt::softirq, PairKind::softirq);
    default:
      return close(Interrupt::softirq);
  }
}

[[gnu::noinline]] void KernelPairer::enter_function(const Event& event, const KernelAction& action,
                                                    bool wanted, std::uint32_t stack) {
  if (action.tid == kNoThread) return;
  const ThreadId thread = author_of(event);
  std::vector<Call>& calls = pairs_of(action, thread).calls;
  if (calls.size() == kMostCalls) {
    for (Call& call : calls) scope_.cancel(call.start);
    calls.clear();
  }
  const std::uint64_t function = action.key;
  const std::uint32_t text = function_names_.get(function, [&] {
    const std::string_view symbol = part_.trace->symbol_at(function);
    return ledger_.name(PairKind::function,
                        symbol.empty() ? fmt::format("{:#x}", function) : symbol);
  });
  scope_.open(calls.emplace_back(Call{.function = function}).start,
              {.ts = event.ts, .task = thread, .name = text, .stack = stack, .wanted = wanted},
              ledger_);
}

[[gnu::noinline]] void KernelPairer::exit_function(const Event& event, const KernelAction& action) {
  if (action.tid == kNoThread) return;
  std::vector<Call>& calls = pairs_of(action, thread_of(action)).calls;
  const auto is_it = [&](const Call& call) { return call.function == action.key; };
  if (std::none_of(calls.rbegin(), calls.rend(), is_it)) return;
  for (; !is_it(calls.back()); calls.pop_back()) scope_.cancel(calls.back().start);
  scope_.close(calls.back().start, event.ts, ledger_);
  calls.pop_back();
}

[[gnu::flatten]] Start* KernelPairer::add(const Event& event, const Scheduler::Rule& rule,
                                          bool wanted, std::uint32_t stack) {
  const KernelAction& action = scheduler_.add(event, rule);
  for (const Stall& stall : scheduler_.stalls()) charge(stall, event.ts, wanted);
  Start* opened = nullptr;
  for (const Stint& stint : scheduler_.stints()) {
    if (Start* start = end_stint(event, action, stint, wanted)) opened = start;
  }
  switch (action.meaning) {
    case Meaning::syscall_entry:
    case Meaning::raw_syscall_entry:
      return enter_syscall(event, action, wanted);
    case Meaning::syscall_exit:
    case Meaning::raw_syscall_exit:
      exit_syscall(event, action);
      return nullptr;
    case Meaning::wakeup: {
      if (!scheduler_.stints().empty() && !scheduler_.stints()[0].goes_on()) return opened;
      const ThreadId woken = scheduler_.holder_of(action.target);
      Pairs& pairs = pairs_of(woken);
      if (!scope_.is_open(pairs.waking)) return nullptr;
      return complete_wakeup(
          pairs, {.ts = event.ts, .task = woken, .name = woken_name_, .wanted = wanted});
    }
    case Meaning::irq_entry:
    case Meaning::irq_exit:
    case Meaning::vector_entry:
    case Meaning::vector_exit:
    case Meaning::softirq_raise:
    case Meaning::softirq_entry:
    case Meaning::softirq_exit:
      return add_interrupt(event, action, wanted);
    case Meaning::call_entry:
      enter_function(event, action, wanted, stack);
      return nullptr;
    case Meaning::call_exit:
      exit_function(event, action);
      return nullptr;
    default:
      return opened;
  }
}

void KernelPairer::lose(const Event& loss) {
  const std::int64_t until = end_of_gap(loss);
  scheduler_.add(loss);
  scope_.lose(until, ledger_);
  cpu().scope.lose(until, ledger_);
  if (loss.stream().cpu != kNoCpu) return;
  for (const auto& other : cpus_) other->scope.lose(until, ledger_);
}

}  // namespace weft::profiling
