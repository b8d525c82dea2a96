#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "analysis/profile_ledger.h"
#include "model/scheduler.h"

namespace weft::profiling {

// Charges what one kernel's scheduler yields. Threads move between CPUs, so a loss on any CPU
// breaks every thread's pairs; interrupts stay where they are, so it breaks only that CPU's.
class KernelPairer {
 public:
  KernelPairer(const Part& part, Scheduler& scheduler, ThreadTable& threads,
               ThreadDirectory& directory, Ledger& ledger);

  Scheduler& scheduler() { return scheduler_; }

  // Returns the start that the event opened, if a stack that follows belongs to it. It stays where
  // it is for as long as the pairer lasts. A function's stack comes before its entry, as `stack`.
  Start* add(const Event& event, const Scheduler::Rule& rule, bool wanted,
             std::uint32_t stack = kNoStack);
  void lose(const Event& loss);

  // Of the last event.
  ThreadId author_of(const Event& event);

 private:
  struct Call {
    Start start;
    std::uint64_t function;
  };
  // What is open in one thread.
  struct Pairs {
    Start syscall;
    std::uint32_t syscall_number = kNoNumber;
    bool syscall_is_raw = false;
    Start off_cpu;  // blocked, preempted or woken
    Start waking;   // stands in for the wake-up, if that is not recorded
    std::vector<Call> calls;
  };
  struct Cpu {
    Scope scope;
    Pairs idle;
    FlatMap<Start> interrupts;  // by Interrupt and key
  };
  enum class Interrupt : std::uint8_t { irq, vector, raised, softirq };

  Cpu& cpu();
  void add_pairs(ThreadId thread);
  Pairs& pairs_of(ThreadId thread);
  Pairs& pairs_of(const KernelAction& action, ThreadId thread);
  ThreadId thread_of(const KernelAction& action);
  ThreadId look_up_author(const Event& event);
  template <class Text>
  std::uint32_t name(PairKind kind, std::uint32_t number, Text text);

  Start* end_stint(const Event& event, const KernelAction& action, const Stint& stint, bool wanted);
  Start* complete_wakeup(Pairs& pairs, Start start);
  void charge(const Stall& stall, std::int64_t end, bool wanted);
  void retire(ThreadId thread);
  Start* enter_syscall(const Event& event, const KernelAction& action, bool wanted);
  void exit_syscall(const Event& event, const KernelAction& action);
  Start* add_interrupt(const Event& event, const KernelAction& action, bool wanted);
  void enter_function(const Event& event, const KernelAction& action, bool wanted,
                      std::uint32_t stack);
  void exit_function(const Event& event, const KernelAction& action);

  const Part& part_;
  Scheduler& scheduler_;
  ThreadTable& threads_;
  ThreadDirectory& directory_;
  Ledger& ledger_;
  const std::uint32_t woken_name_;
  const std::uint32_t new_name_;
  Scope scope_;
  std::vector<Pairs*> pairs_;  // by thread
  std::deque<Pairs> pair_storage_;
  std::vector<Pairs*> spare_pairs_;  // of threads that have ended
  std::vector<std::unique_ptr<Cpu>> cpus_;
  FlatMap<std::uint32_t> names_;  // by PairKind and number
  FlatMap<std::uint32_t> function_names_;
};

}  // namespace weft::profiling
