#pragma once

#include <cstdint>
#include <string>

#include "analysis/why.h"
#include "timeline/kernel_actions.h"

namespace weft::why {

// The present state of one kernel's CPUs and tasks, as far as its events prove it.
//
// A gap in one CPU's events could hide the waking or the running of any task that is not on another
// CPU. All those are `lost` until an event after the gap says where they are.
class Scheduler {
 public:
  enum class State : std::uint8_t { unseen, lost, running, runnable, blocked, ended };

  struct Actor {
    Agent agent = Agent::none;
    std::int32_t id = 0;  // a thread, or an interrupt's number

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
    auto operator<=>(const Actor&) const = default;
  };

  struct Task;
  struct Cpu {
    std::int32_t number = kNoCpu;
    std::uint32_t breaks = 0;  // how often `current` has proved wrong
    Task* current = nullptr;   // null if unknown
    std::int64_t gap_until = INT64_MIN;
    std::int32_t previous = kNoThread;    // who left at the last switch
    const Stream* switched_in = nullptr;  // that had the last switch
    std::uint32_t irq_depth = 0;
    std::int32_t irq = 0;
    std::int32_t softirq = kNoSoftirq;
    bool follows_irq = false;  // since a hard interrupt, only soft ones have run

    Actor interrupt() const {
      if (irq_depth != 0) return {Agent::irq, irq};
      return softirq != kNoSoftirq ? Actor{Agent::softirq, softirq} : Actor{};
    }
  };

  struct Task {
    std::int32_t tid = kNoThread;
    State state = State::unseen;  // ask state_of()
    std::uint32_t turn = 0;       // counts the changes of state
    std::uint32_t losses = 0;     // before the last change
    // What the event behind the last change implies of the time before it; `unseen` if nothing.
    State came_from = State::unseen;
    Cpu* cpu = nullptr;  // that it runs on or waits for
    Actor waker;
    std::uint32_t syscall = KernelAction::kNoNumber;
    bool is_uninterruptible = false;
    bool has_left_guest = false;
    bool is_named = false;  // by a scheduler event
    std::string comm;
  };

  // Which kinds of event have come. An entry means nothing in a trace that has no exits.
  struct Seen {
    bool switches = false;
    bool wakeups = false;
    bool syscall_exits = false;
    bool irq_exits = false;
    bool softirq_exits = false;
  };

  explicit Scheduler(const Trace& trace) : decoder_(trace) {}

  // Takes the kernel's events and losses in time order.
  void add(const Event& event);

  // The result stays where it is.
  Task& task(std::int32_t tid) {
    return tasks_.get(static_cast<std::uint32_t>(tid), [tid] { return Task{.tid = tid}; });
  }
  State state_of(const Task& task) const {
    const bool is_on_cpu = task.state == State::running && task.cpu->current == &task;
    return task.losses == losses_ || is_on_cpu ? task.state : State::lost;
  }

  bool knows_every_cpu();
  const Seen& seen() const { return seen_; }
  const KernelDecoder& decoder() const { return decoder_; }

 private:
  static constexpr std::int32_t kNoSoftirq = -1;

  Cpu& cpu(std::int64_t key);
  void change(Task& task, State came_from, State state);
  void lose(const Event& event, Cpu& cpu);
  void notice(const KernelAction& action, Cpu& cpu);
  void contradict(Cpu& cpu);
  void switch_tasks(const Stream& stream, const KernelAction& action, Cpu& cpu);
  void wake(const Event& event, const KernelAction& action, Cpu& cpu);
  Actor waker_of(const Event& event, const KernelAction& action, const Cpu& cpu);
  void add_interrupt(const KernelAction& action, Cpu& cpu);
  void add_transition(const KernelAction& action, Cpu& cpu);

  KernelDecoder decoder_;
  FlatMap<Task> tasks_;
  FlatMap<Cpu> cpus_;
  FlatMap<const Field*> flags_;  // by event type
  Seen seen_;
  std::uint32_t losses_ = 0;
  std::int64_t now_ = INT64_MIN;
  std::int64_t gap_until_ = INT64_MIN;    // on any CPU
  std::int64_t blind_until_ = INT64_MIN;  // on every CPU
  std::string scratch_;
};

}  // namespace weft::why
