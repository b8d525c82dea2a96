#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/why/ranges.h"
#include "analysis/why/scheduler.h"

namespace weft::why {

// One way for a thread to spend time.
struct Situation {
  Share share = Share::unknown;
  Scheduler::Actor actor;  // in the host, if the share is `stolen`
  std::uint32_t syscall = KernelAction::kNoNumber;
  bool is_uninterruptible = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Situation&) const = default;
};

struct Tally {
  std::int64_t ns = 0;
  std::uint64_t count = 0;
  Ranges ranges;  // where the actor is a thread; the later ones may be left out
};

// Adds up one thread's situations within some ranges.
//
// A stint, from one change of the thread's state to the next, is held back until it ends. Only then
// is its waker known, and whether the event that ends it agrees with the one that began it.
class Stopwatch {
 public:
  // `host` is null unless `machine` is a guest. All must outlive the stopwatch.
  Stopwatch(const Ranges& ranges, std::int32_t tid, Scheduler& own, const Machine& machine,
            Scheduler* host)
      : ranges_(ranges), own_(own), machine_(machine), host_(host), task_(own.task(tid)) {}

  // Called after each event of either kernel.
  void update(std::int64_t now);
  // The host's events say nothing of the time after their last.
  void end_host() { host_has_ended_ = true; }
  void finish();

  const Scheduler::Task& task() const { return task_; }
  // Whether later events could say more of the time so far.
  bool is_settled() const;

  std::map<Situation, Tally>& tallies() { return tallies_; }

 private:
  using State = Scheduler::State;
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

  Situation situation();
  void consult_host(Situation& situation);
  Scheduler::Actor watch_occupant(const Scheduler::Cpu* cpu);
  void hold_until(std::int64_t now);
  Situation in_hindsight(Situation situation) const;
  void end_stint(bool by_event);

  const Ranges& ranges_;
  Scheduler& own_;
  const Machine& machine_;
  Scheduler* const host_;
  const Scheduler::Task& task_;

  State state_ = State::unseen;
  std::uint32_t turn_ = 0;
  bool host_has_ended_ = false;
  Situation situation_;
  const Scheduler::Cpu* watched_ = nullptr;  // whose task is the actor of `situation_`
  std::uint32_t watched_breaks_ = 0;
  std::int64_t since_ = INT64_MIN;
  std::vector<Held> held_;
  std::vector<HeldRange> held_ranges_;
  std::map<Situation, Tally> tallies_;
  std::size_t kept_ranges_ = 0;
};

}  // namespace weft::why
