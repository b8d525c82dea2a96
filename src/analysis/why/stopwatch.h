#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "model/scheduler.h"

namespace weft::why {

// One way for a thread to spend time.
struct Situation {
  Share share = Share::unknown;
  Agent agent = Agent::none;
  std::uint32_t id = 0;  // as an Actor's; in the host, if the share is `stolen`
  std::uint32_t syscall = kNoNumber;
  bool is_uninterruptible = false;
  bool is_in_fault = false;
  Evidence evidence = Evidence::traced;
  Throttle throttle = Throttle::none;
  Stall::Kind stall = Stall::Kind::none;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Situation&) const = default;
};

struct Tally {
  std::int64_t ns = 0;
  std::uint64_t count = 0;
  Ranges ranges;  // where the agent is a thread; the later ones may be left out
};

// Adds up the situations of the last thread that has a number within some ranges.
//
// A stint's situations are held back until it ends. Only then is its waker known, and whether its
// state was what it seemed.
class Stopwatch {
 public:
  // `host` is null unless `machine` is a guest. All must outlive the stopwatch.
  Stopwatch(const Ranges& ranges, std::int32_t tid, Scheduler& own, const Machine& machine,
            Scheduler* host);

  // Called after each event of either kernel, which is its own or the host's.
  void update(std::int64_t now, bool is_own);
  // Whether update() is sure to do nothing, as after most events of other threads.
  bool is_unaffected() const {
    if (host_ != nullptr || doubted_ || own_.meaning() == Meaning::page_fault) return false;
    for (const Stint& stint : own_.stints()) {
      if (stint.thread == thread_) return false;
    }
    if (state_ != ThreadState::running)
      return state_ != ThreadState::runnable && state_ != ThreadState::ended;
    // What a running thread does is told by its own CPU, or one that still takes it for its own.
    return own_.cpu() != own_.status_of(thread_).cpu &&
           own_.cpus()[own_.cpu()].current != thread_ && own_.meaning() != Meaning::loss;
  }
  // The host's events say nothing of the time after their last.
  void end_host() { host_has_ended_ = true; }
  void finish();

  ThreadId thread() const { return thread_; }
  ThreadState state() const { return state_; }
  // Whether a stint within the ranges has yet to end.
  bool is_waiting() const { return !ranges_.empty() && stint_begin_ < ranges_.end(); }
  // Whether a sleep's waker is in doubt until the system call returns.
  bool awaits_result() const { return doubted_.has_value(); }

  std::map<Situation, Tally>& tallies() { return tallies_; }

 private:
  struct Held {
    Situation situation;
    std::int64_t ns;
    std::uint64_t count;
  };
  struct HeldRange {
    std::size_t held;
    std::int64_t begin;
    std::int64_t end;
  };

  struct Sleep {
    Situation situation;
    std::int64_t begin;
    std::int64_t end;
  };

  Situation situation();
  void consult_host(Situation& situation, CpuId cpu);
  Situation behind_occupant(Share share, const Scheduler& scheduler, CpuId cpu);
  void hold_until(std::int64_t now);
  Held& held_in(const Situation& situation);
  void charge_faults(std::int64_t now);
  void end_stint(const Stint& stint);
  void settle_doubt(bool has_timed_out);
  void begin_stint(std::int64_t now);

  const Ranges& ranges_;
  const std::int32_t tid_;
  Scheduler& own_;
  const Machine& machine_;
  Scheduler* const host_;

  ThreadId thread_;
  ThreadState state_;
  std::int64_t stint_begin_ = INT64_MIN;
  bool host_has_ended_ = false;
  Situation situation_;
  // The CPU whose thread is the agent of `situation_`, if `watched_in_` is set.
  const Scheduler* watched_in_ = nullptr;
  CpuId watched_ = kNoCpuId;
  std::uint32_t watched_breaks_ = 0;
  std::int64_t since_ = INT64_MIN;
  std::optional<Sleep> doubted_;
  std::int64_t ran_since_fault_ = 0;  // of what is held as plainly running
  std::vector<Held> held_;
  std::vector<HeldRange> held_ranges_;
  std::map<Situation, Tally> tallies_;
  std::size_t kept_ranges_ = 0;
};

}  // namespace weft::why
