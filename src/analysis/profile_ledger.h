#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/profile.h"
#include "base/flat_map.h"

// What the profiler's pairings share.
namespace weft::profiling {

inline constexpr std::uint32_t kNoStack = UINT32_MAX;

// A start that waits for its end.
struct Start {
  std::int64_t ts = 0;
  std::uint64_t epoch = 0;  // its Scope's, for as long as it is open
  ThreadId task = 0;        // who is charged
  std::uint32_t name = 0;
  std::uint32_t stack = kNoStack;
  bool wanted = false;
};

// Fills in a Profile, within bounds on its size.
class Ledger {
 public:
  static constexpr std::size_t kMostEntries = 1 << 18;
  static constexpr std::size_t kMostStacks = 1 << 15;

  Ledger(const Timeline& timeline, ThreadTable& threads) : timeline_(timeline), threads_(threads) {}

  Profile& profile() { return profile_; }

  std::uint32_t name(PairKind kind, std::string_view text);

  ThreadId task(const Part& part, std::int32_t tid) { return threads_.holder_of(part, tid); }
  // Shrinks the entries of a task that has ended.
  void shrink(ThreadId task);

  // The stack in an event's array of addresses, or kNoStack. Without `callers`, the one that the
  // event carries.
  std::uint32_t stack(const Event& event, const Field* callers);

  void charge(const Start& start, std::int64_t end) {
    if (!start.wanted) return;
    charges_[charged_] = {start.ts, end, start.task, start.name, start.stack};
    if (++charged_ == charges_.size()) settle();
  }

  // Brings the profile's entries up to date.
  void settle();

 private:
  struct Charge {
    std::int64_t start;
    std::int64_t end;
    std::uint32_t task;
    std::uint32_t name;
    std::uint32_t stack;
  };

  Profile::Entry& entry_for(std::uint32_t task, std::uint32_t name);
  Profile::Entry* add_entry(std::uint32_t task, std::uint32_t name);
  std::uint32_t task_when_full(std::uint32_t task, std::uint32_t name);
  ThreadId nobody_beside(ThreadId task);
  std::vector<std::uint32_t>& names_of(ThreadId task);

  const Timeline& timeline_;
  ThreadTable& threads_;
  Profile profile_;
  // A histogram's bucket is seldom in the cache. Entered together, many are fetched at once.
  std::array<Charge, 128> charges_{};
  std::size_t charged_ = 0;
  FlatMap<Profile::Entry*> entries_;
  std::vector<std::vector<std::uint32_t>> names_of_tasks_;  // that have an entry
  std::map<std::pair<PairKind, std::string>, std::uint32_t> names_;
  bool is_full_ = false;
  std::unordered_map<std::string, std::uint32_t> stacks_;  // by a trace and addresses, as bytes
  std::map<Stack, std::uint32_t> frames_;
  std::string addresses_;
};

// The starts that one loss breaks together. They are dropped in constant time, wherever they are
// kept: a start is open only while it has the scope's epoch.
class Scope {
 public:
  bool is_open(const Start& start) const { return start.epoch == epoch_; }

  // Replaces what `slot` held. Inside a gap, the new start is dropped at once.
  void open(Start& slot, const Start& start, Ledger& ledger) {
    cancel(slot);
    if (start.ts < lost_until_) [[unlikely]] {
      ledger.profile().dropped += start.wanted;
      return;
    }
    // Not as a whole: the caller has just stored the parts, and a wide load would wait for them.
    slot = {start.ts, epoch_, start.task, start.name, start.stack, start.wanted};
    wanted_ += start.wanted;
  }

  // These two return whether it was open.
  bool cancel(Start& slot) {
    if (!is_open(slot)) return false;
    slot.epoch = 0;
    wanted_ -= slot.wanted;
    return true;
  }
  bool close(Start& slot, std::int64_t end, Ledger& ledger) {
    if (!cancel(slot)) return false;
    ledger.charge(slot, end);
    return true;
  }

  // Drops what is open, and what starts before `until`.
  void lose(std::int64_t until, Ledger& ledger) {
    ledger.profile().dropped += std::exchange(wanted_, 0);
    ++epoch_;
    lost_until_ = std::max(lost_until_, until);
  }

 private:
  std::uint64_t epoch_ = 1;
  std::uint64_t wanted_ = 0;  // of the open starts
  std::int64_t lost_until_ = INT64_MIN;
};

}  // namespace weft::profiling
