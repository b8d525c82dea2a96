#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "analysis/profile_ledger.h"
#include "timeline/kernel_rules.h"

namespace weft::profiling {

// Pairs the events of one kernel. Tasks move between CPUs, so a loss on any CPU breaks every
// task's pairs; interrupts stay where they are, so it breaks only that CPU's.
class KernelPairer {
 public:
  struct Rule : EventMeaning {
    std::uint32_t name_index = kAnyName;
    Start* (KernelPairer::*step)(const Event&, const Rule&, bool wanted) = nullptr;
  };

  KernelPairer(const Part& part, KernelFacts facts, ThreadDirectory& directory, Ledger& ledger);

  Rule make_rule(const EventType& type);

  // Returns the start that the event opened, if a stack that follows belongs to it. It stays where
  // it is for as long as the pairer lasts.
  Start* add(const Event& event, const Rule& rule, bool wanted) {
    return rule.step != nullptr ? (this->*rule.step)(event, rule, wanted) : nullptr;
  }
  // A function's stack comes before its entry.
  void enter_function(const Event& event, const Rule& rule, bool wanted, std::uint32_t stack);
  void lose(const Stream& stream, std::int64_t until);

  // The thread that an event happened in. LTTng leaves that to be worked out from the switches.
  std::int32_t thread_of(const Event& event) {
    return event.tid != kNoThread ? event.tid : cpu_of(event.stream()).current;
  }

 private:
  static constexpr std::uint32_t kAnyName = UINT32_MAX;

  struct Call {
    Start start;
    std::uint64_t function;
  };
  enum class Activity : std::uint8_t { unknown, running, runnable, blocked };
  struct Task {
    std::uint32_t index;             // in the profile
    const Thread* author = nullptr;  // as the directory last described it
    Start syscall;
    bool syscall_is_raw = false;
    Activity activity = Activity::unknown;
    Start off_cpu;  // blocked, preempted or woken
    Start waking;   // stands in for the wake-up, if that is not recorded
    std::vector<Call> calls;
  };
  struct Cpu {
    Scope scope;
    std::int32_t current = kNoThread;
    Task idle;
    FlatMap<Start> interrupts;  // by Interrupt and number
  };
  enum class Interrupt : std::uint8_t { irq, vector, raised, softirq };

  static decltype(Rule::step) step_for(Meaning meaning);
  Cpu& cpu_of(const Stream& stream);
  Task& task_of(std::int32_t tid);
  Task& author_of(const Event& event, std::int32_t tid);
  void describe(Task& task, const Event& event);
  std::uint64_t number(const Event& event, const Field& field) {
    return event.type->read(event, field, scratch_).bits;
  }
  std::string_view text(const Event& event, const Field* field) {
    return field != nullptr ? event.type->read(event, *field, scratch_).text : "";
  }

  Start* enter_syscall(const Event& event, const Rule& rule, bool wanted);
  Start* exit_syscall(const Event& event, const Rule& rule, bool wanted);
  std::uint32_t raw_syscall_name(const Event& event, const Rule& rule);
  Start* switch_tasks(const Event& event, const Rule& rule, bool wanted);
  Start* switch_out(const Event& event, const Rule& rule, bool wanted, std::int32_t tid);
  void switch_in(const Event& event, const Rule& rule, std::int32_t tid);
  Start* wake(const Event& event, const Rule& rule, bool wanted);
  void renew(Task& task, std::int32_t tid);
  Start* add_interrupt(const Event& event, const Rule& rule, bool wanted);
  std::uint32_t irq_name(const Event& event, const Rule& rule, std::uint64_t irq);
  Start* exit_function(const Event& event, const Rule& rule, bool wanted);

  struct Leaving {
    TaskState state;
    std::uint32_t name;
  };

  const Part& part_;
  const KernelFacts facts_;
  ThreadDirectory& directory_;
  Ledger& ledger_;
  const std::uint32_t woken_name_;
  const std::uint32_t new_name_;
  Scope scope_;
  bool sees_switches_ = false;
  FlatMap<Task> tasks_;
  FlatMap<Cpu*> cpus_;
  std::deque<Cpu> cpu_storage_;
  FlatMap<Leaving> states_;
  FlatMap<std::uint32_t> syscall_names_;
  FlatMap<std::uint32_t> irq_names_;
  FlatMap<std::uint32_t> softirq_names_;
  FlatMap<std::uint32_t> function_names_;
  std::string scratch_;
};

}  // namespace weft::profiling
