#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "model/fault_gauge.h"
#include "model/kernel_decoder.h"
#include "model/stall.h"
#include "model/thread_table.h"

namespace weft {

enum class ThreadState : std::uint8_t {
  // These three are not known, because:
  unseen,   // no event has placed the thread yet
  lost,     // a gap may hide what it did
  missing,  // its events contradict each other, so some were not recorded

  running,
  runnable,  // from its preemption, or from when its waker starts to wake it
  blocked,
  ended,
};

inline bool is_known(ThreadState state) {
  return state >= ThreadState::running && state != ThreadState::ended;
}

// What woke a thread, or what a CPU is busy with.
struct Actor {
  enum class Kind : std::uint8_t { none, thread, irq, softirq, disk };

  Kind kind = Kind::none;
  std::uint32_t id = 0;  // a ThreadId, a device, or a KernelAction::number, which may be kNoNumber

  bool operator==(const Actor&) const = default;
};

// A CPU's place in a scheduler's table. A stream that does not say its CPU has one of its own.
using CpuId = std::uint32_t;
inline constexpr CpuId kNoCpuId = UINT32_MAX;

// One thread's time from one change of its state to the next, which has just come.
struct Stint {
  enum class End : std::uint8_t { event, wakeup, gap };

  std::int64_t begin;  // INT64_MIN for a thread's first
  ThreadId thread;
  CpuId cpu;             // that it ran on or waited for
  Actor waker;           // if a wake-up ended it
  ThreadState believed;  // while it lasted
  // In hindsight. It is `missing` if the event at its end contradicts the belief; and a thread's
  // first event tells what an `unseen` one did until then.
  ThreadState state;
  ThreadState next;
  End end;
  Throttle throttle = Throttle::none;

  // Only the reason why the thread waits for a CPU may have changed.
  bool goes_on() const {
    return state == ThreadState::runnable && believed == state && next == state;
  }
};

// The state of one kernel's CPUs and threads, as far as its events prove it.
//
// A gap in one CPU's events could hide the waking or the running of any thread that is not on
// another CPU. All those are `lost` until an event after the gap says where they are.
class Scheduler {
 public:
  using Rule = KernelDecoder::Rule;

  // A cgroup whose quota is used up. No event lists its threads, so they are taken to be those of
  // the process of one that is known.
  struct Group {
    std::uint64_t queue;  // its run queue on one CPU
    ThreadId thread;
    std::int32_t pid;

    bool operator==(const Group&) const = default;
  };

  struct Cpu {
    // The page faults of its thread since that was last seen to do anything else.
    struct Faults {
      enum class Stage : std::uint8_t { none, first, burst };

      std::int64_t last = 0;
      std::int64_t resumed_at = 0;  // after that, or after a later interrupt
      Stage stage = Stage::none;

      bool operator==(const Faults&) const = default;
    };

    // Below kNoCpu, it stands for wherever one thread runs, in a trace that does not say where.
    std::int32_t number = kNoCpu;
    const Stream* stream = nullptr;  // only where there is no number
    ThreadId current = kNoThreadId;  // if it is known
    std::int32_t tid = kNoThread;    // of the last that was seen here, even inside a gap
    std::uint32_t breaks = 0;        // how often `current` has proved wrong
    std::int64_t gap_until = INT64_MIN;
    std::int32_t previous = kNoThread;    // who left at the last switch
    const Stream* switched_in = nullptr;  // that had the last switch
    std::uint32_t irq_depth = 0;
    std::uint32_t irq = 0;
    std::uint32_t softirq = kNoNumber;
    // All ends when a thread is seen to run.
    struct Marks {
      std::uint8_t timers = 0;            // whose functions are running
      bool follows_device = false;        // since its hard interrupt, only soft ones have run
      bool follows_tick = false;          // likewise
      bool has_ended_io = false;          // of `disk`, in this interrupt
      std::uint64_t throttled_queue = 0;  // until its threads are known
      Faults faults;

      bool operator==(const Marks&) const = default;
    } marks;
    std::uint32_t disk = 0;
    std::int64_t last_idled = INT64_MIN;  // when it last switched to the idle task
    std::int64_t called_at = INT64_MIN;   // of its last raw system call
    std::vector<Group> throttled;

    Actor interrupt() const {
      if (irq_depth != 0) return {Actor::Kind::irq, irq};
      return softirq != kNoNumber ? Actor{Actor::Kind::softirq, softirq} : Actor{};
    }
    bool operator==(const Cpu&) const = default;
  };

  // Where a trace hides interrupts, a thread that seems to wake another may only have been
  // interrupted. The sleeper's system call then tells by its result whether a timer woke it.
  enum class Doubt : std::uint8_t { none, awaits_result, stays, timed_out };
  // What a thread that is in no system call does. It is known only where all calls are traced.
  enum class Mode : std::uint8_t { unknown, user, has_faulted };

  // What the scheduler believes of a thread now.
  struct Status {
    std::int64_t since = INT64_MIN;
    std::int64_t queued_at =
        INT64_MAX;  // since when it is known to belong on the run queue of `cpu`
    std::int64_t stalled_at = 0;
    std::optional<std::uint32_t> woken_by_disk;  // the last time
    std::int32_t pid = 0;  // what the trace's lists say, once that is looked up
    CpuId cpu = kNoCpuId;  // that it runs on or waits for
    std::uint32_t syscall = kNoNumber;
    Actor early_waker;  // who began to wake it while it was on its way to sleep
    ThreadState state = ThreadState::unseen;
    char letter = 0;      // that it last left a CPU with, as in ps
    bool is_new = false;  // it has not run yet
    bool has_left_guest = false;
    bool is_listed = false;                 // in `placed_`
    Throttle throttle = Throttle::none;     // as far as this wait for a CPU has shown it
    Stall::Kind stall = Stall::Kind::none;  // reclaim or compaction
    Doubt doubt = Doubt::none;              // about its last waker
    Mode mode = Mode::unknown;

    bool operator==(const Status&) const = default;
  };

  // What has come so far. An entry means nothing in a trace that has no exits.
  struct Seen {
    bool switches = false;
    bool wakeups = false;
    bool syscall_exits = false;
    bool raw_syscalls = false;
    bool migrations = false;
    bool irq_exits = false;
    bool softirq_exits = false;
    bool stall_ends = false;
    bool losses = false;
    FaultGauge faults;
    std::uint64_t missing_switches = 0;    // contradictions that no loss explains
    std::int64_t gap_until = INT64_MIN;    // on any CPU
    std::int64_t blind_until = INT64_MIN;  // on every CPU
  };

  struct Checkpoint {
    Saved<std::string> names;
    Saved<Cpu> cpus;
    Saved<Status> statuses;
    Seen seen;
  };

  // `threads` must be as they were at the checkpoint.
  Scheduler(const Part& part, KernelFacts facts, ThreadTable& threads, const Checkpoint& from);
  Scheduler(const Part& part, KernelFacts facts, ThreadTable& threads);
  Checkpoint checkpoint();

  // Takes the kernel's events in time order, and each loss when its gap begins. The result has a
  // `tid` even where LTTng leaves that to the switches, and lasts until the next call.
  [[gnu::always_inline]] inline const KernelAction& add(const Event& event, const Rule& rule);
  [[gnu::always_inline]] const KernelAction& add(const Event& event) {
    return add(event, decoder_.rule_of(*event.type));
  }

  // Those that the last event has ended.
  std::span<const Stint> stints() const { return stints_; }
  std::span<const Stall> stalls() const { return stalls_; }
  Meaning meaning() const { return action_.meaning; }  // of the last event
  // Where the last event happened, and in which thread.
  CpuId cpu() const { return cpu_; }
  ThreadId thread() {
    const Cpu& own = cpus_[cpu_];
    return own.tid == action_.tid && own.current != kNoThreadId ? own.current
                                                                : holder_of(action_.tid);
  }
  // Who is behind the last event, which must be a wake-up.
  Actor waker_of(const Event& event, const Rule& rule);

  // Of a wait for a CPU that has not ended.
  Throttle throttle_of(ThreadId thread);
  // Of a blocked thread. It is a major fault, unless a thread or a timeout ends the sleep.
  static bool sleeps_in_fault(const Status& status);
  static bool is_timeout(Actor waker) { return waker == Actor{Actor::Kind::softirq, 1}; }  // TIMER
  // Whether it seems to wait for a CPU of which the trace has nothing, and where it may be running.
  bool awaits_absent_cpu(const Status& status);

  ThreadId holder_of(std::int32_t tid) { return threads_.holder_of(part_, tid); }
  const Status& status_of(ThreadId thread) { return status(thread); }
  const std::vector<Cpu>& cpus() const { return cpus_; }
  bool knows_every_cpu() const;
  const Seen& seen() const { return seen_; }
  KernelDecoder& decoder() { return decoder_; }

 private:
  static constexpr std::uint32_t kLowCpus = 256;
  // A wake-up that races with a switch is over sooner.
  static constexpr std::uint64_t kLongestRace = 1'000'000;

  std::uint64_t time_since(std::int64_t ts) const {
    return static_cast<std::uint64_t>(now_) - static_cast<std::uint64_t>(ts);
  }
  bool has_waited_long(const Status& status) const {
    return status.state == ThreadState::runnable && time_since(status.since) >= kLongestRace;
  }

  Status& status(ThreadId thread) {
    if (thread >= status_count_) [[unlikely]] {
      add_statuses();
    }
    return statuses_[thread];
  }
  void add_statuses();
  static bool is_low(std::int32_t number) { return static_cast<std::uint32_t>(number) < kLowCpus; }
  // These may move the CPUs.
  CpuId cpu_for(std::int32_t number, const Stream* stream) {
    if (is_low(number) && low_cpu_ids_[number] != kNoCpuId) [[likely]] {
      return low_cpu_ids_[number];
    }
    return find_cpu(number, stream);
  }
  CpuId find_cpu(std::int32_t number, const Stream* stream);
  ThreadId living_holder_of(std::int32_t tid);
  void begin_step(std::int64_t ts, CpuId cpu) {
    now_ = ts;
    cpu_ = cpu;
    stints_.clear();
    stalls_.clear();
  }

  Status& change(ThreadId thread, ThreadState implied, ThreadState next,
                 Stint::End end = Stint::End::event);
  void judge_wait(const Status& status, Stint& stint);
  void lose(const Event& event);
  bool may_place_its_thread();
  void notice(Cpu& cpu);
  void contradict(Cpu& cpu);
  void leave(Cpu& cpu, std::int32_t tid, LeavingState leaving, std::string_view comm);
  ThreadId enter(Cpu& cpu, std::int32_t tid);
  void switch_threads(const Event& event, const Rule& rule, Cpu& cpu);
  Cpu& begin_side(std::int32_t number);
  void switch_one_side(const Event& event, const Rule& rule, Cpu& cpu);
  void wake(const Event& event, const Rule& rule);
  ThreadId start_thread(ThreadId holder);
  void add_other(const Event& event, const Rule& rule, Cpu& cpu);
  Status* pass_kernel_boundary(Cpu& cpu);
  void enter_syscall(Cpu& cpu);
  Status* exit_syscall(const Event& event, const Rule& rule, Cpu& cpu);
  void settle_doubt(const Event& event, const Rule& rule, Status& status);
  void migrate(const Event& event, const Rule& rule);
  std::int32_t process_of(ThreadId thread);
  void split_wait(ThreadId thread);

  // In scheduler_stalls.cpp.
  Throttle judge_throttle(const Status& status) const;
  void judge_preemption(const Event& event, const Rule& rule);
  bool is_member(ThreadId thread, const Group& group);
  void split_waits(const Group& group, CpuId cpu, Throttle so_far);
  void throttle_group(ThreadId thread, CpuId cpu);
  void unthrottle_group(std::uint64_t queue);
  void acquit_groups(Cpu& cpu, ThreadId thread);
  Actor disk_behind(Actor waker, Status& sleeper);
  bool fill_time(const Cpu::Faults& faults) const;
  void add_fault(const Event& event, const Rule& rule, Cpu& cpu);
  void interrupt_faults(Cpu& cpu);
  void pass_stall(Stall::Kind next, Cpu& cpu);

  const Part& part_;
  ThreadTable& threads_;
  KernelDecoder decoder_;
  const bool has_switches_;
  const bool has_one_sided_switches_;
  bool hides_interrupts_ = true;                         // from wake-ups that have no flags
  std::optional<std::set<std::int32_t>> recorded_cpus_;  // looked up when first needed
  Seen seen_;
  std::vector<Cpu> cpus_;
  FlatMap<CpuId> cpu_ids_;
  std::array<CpuId, kLowCpus> low_cpu_ids_{};  // a cache of those, by number
  std::vector<Status> statuses_;               // by thread
  std::size_t status_count_ = 0;
  std::vector<ThreadId> placed_;  // all whose state a loss could change, and some more
  Saver<Cpu> cpu_saver_;
  Saver<Status> status_saver_;

  std::int64_t now_ = INT64_MIN;
  CpuId cpu_ = kNoCpuId;
  KernelAction action_;
  std::vector<Stint> stints_;
  std::vector<Stall> stalls_;
};

// A thread enters or leaves the kernel or its guest, which it never does in an interrupt. Returns
// its status, if it is known.
[[gnu::always_inline]] inline Scheduler::Status* Scheduler::pass_kernel_boundary(Cpu& cpu) {
  cpu.irq_depth = 0;
  cpu.softirq = kNoNumber;
  cpu.marks = {};
  if (cpu.current == kNoThreadId) return nullptr;
  if (cpu.tid != action_.tid && action_.tid > 0) [[unlikely]] {
    contradict(cpu);
    notice(cpu);
  }
  return &status(cpu.current);
}

[[gnu::always_inline]] inline void Scheduler::enter_syscall(Cpu& cpu) {
  if (Status* own = pass_kernel_boundary(cpu)) own->syscall = action_.number;
}

[[gnu::always_inline]] inline Scheduler::Status* Scheduler::exit_syscall(const Event& event,
                                                                         const Rule& rule,
                                                                         Cpu& cpu) {
  Status* own = pass_kernel_boundary(cpu);
  if (own == nullptr) return nullptr;
  if (own->doubt == Doubt::awaits_result) [[unlikely]] {
    settle_doubt(event, rule, *own);
  }
  own->syscall = kNoNumber;
  seen_.syscall_exits = true;
  return own;
}

// Most events are system calls or mean nothing, and those cost no call.
inline const KernelAction& Scheduler::add(const Event& event, const Rule& rule) {
  const Stream& stream = event.stream();
  const Meaning meaning = action_.meaning = rule.meaning;
  action_.cpu = stream.cpu;
  if (rule.cpu != nullptr) [[unlikely]] {
    action_.cpu = decoder_.id(event, *rule.cpu);
  }
  const bool has_own_cpu = action_.cpu == kNoCpu && has_one_sided_switches_ && event.tid > 0;
  begin_step(event.ts, cpu_for(has_own_cpu ? kNoCpu - event.tid : action_.cpu, &stream));
  Cpu& cpu = cpus_[cpu_];
  if (meaning == Meaning::task_switch) {
    switch_threads(event, rule, cpu);
    return action_;
  }
  action_.tid = event.tid != kNoThread ? event.tid : cpu.tid;
  action_.number = rule.number;
  if (cpu.current == kNoThreadId && event.tid >= 0 && now_ >= cpu.gap_until) [[unlikely]] {
    if (may_place_its_thread()) notice(cpu);
  }
  if (meaning == Meaning::syscall_entry) {
    enter_syscall(cpu);
  } else if (meaning == Meaning::syscall_exit) {
    exit_syscall(event, rule, cpu);
  } else if (meaning != Meaning::none) {
    add_other(event, rule, cpu);
  }
  return action_;
}

// Whether the part describes events that a scheduler can follow. It may still have none.
bool has_switches(const Part& part);
bool has_throttles(const Part& part);

}  // namespace weft
