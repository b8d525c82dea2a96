#pragma once

#include <deque>
#include <vector>

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "timeline/timeline.h"

namespace weft::why {

// What the watcher saw of one thread within some ranges.
class SampledTime {
 public:
  struct Entry {
    Item item;
    Ranges ranges;  // where the agent is a thread
  };

  SampledTime(const Timeline& timeline, std::size_t machine, std::int32_t tid, const Ranges& ranges,
              bool are_own_span = false);

  // In place of the scheduler's events. They add up to no more than the ranges.
  std::vector<Entry> entries() const;
  // Adds its stack, and what it waited for, to an item that the scheduler's events gave.
  void complete(Item& item, Ranges& agents_ranges) const;

  // The program's functions by their own time, the largest first.
  std::vector<Place> places() const;
  // Where it let go of the locks that others waited for, if they did for much of the time.
  Stack unlocked_at() const;
  void note_obstacles(Lacks& lacks) const;
  std::string comm() const { return sights_.empty() ? "" : sights_.back().activity.comm; }

 private:
  struct Sight {
    Activity activity;
    Stack stack;
    std::int64_t ns = 0;
    std::vector<std::pair<std::int64_t, std::int64_t>> times;
  };
  using Sights = std::vector<const Sight*>;

  template <class Test>
  Sights sights_where(Test test) const;
  Sights ticks_in_faults(bool are_in_faults) const;
  bool was_in_faults(const Item& running) const;
  Entry entry_of(const Sights& sights) const;
  void add_running(std::int64_t ns, std::vector<Entry>& entries) const;
  std::int64_t cpu_ns_between_states() const;

  const Ranges& ranges_;
  const std::string host_;
  std::deque<Sight> sights_;
  StackTally unlocks_;
};

}  // namespace weft::why
