#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/histogram.h"
#include "analysis/sampled_profile.h"
#include "model/thread_table.h"

namespace weft {

// In the order in which they are shown.
enum class PairKind : std::uint8_t {
  span,
  hook,
  syscall,
  function,
  wakeup,
  preempted,
  blocked,
  irq,
  softirq,
  softirq_wait,
  stall,
};
inline constexpr std::size_t kPairKinds = 11;

// The durations between starts and their ends, by task. No text in it is escaped.
struct Profile {
  struct Name {
    PairKind kind;
    std::string text;
    Histogram ended;  // the durations of the entries that have given up their own
  };
  struct StackTotal {
    std::uint64_t count = 0;
    double total = 0;
  };
  // What is shown of some durations.
  struct Figures {
    std::uint64_t p50 = 0;
    std::uint64_t p99 = 0;
    std::uint64_t max = 0;
    std::vector<std::pair<unsigned, std::uint64_t>> by_width;  // as Histogram's, without the zeros
  };
  // One task's pairs of one name.
  struct Entry {
    ThreadId task = 0;
    std::uint32_t name = 0;
    std::int64_t max_at = 0;                     // when the longest started
    std::map<std::uint32_t, StackTotal> stacks;  // by place in Profile::stacks
    Histogram durations;                         // empty once there is a result

    // A task that has ended keeps only this, which is a hundredth of the size.
    struct Result {
      std::uint64_t count;
      double total;
      Figures figures;
    };
    std::optional<Result> result;

    std::uint64_t count() const { return result ? result->count : durations.count(); }
    double total() const { return result ? result->total : durations.total(); }
    std::uint64_t max() const { return result ? result->figures.max : durations.max(); }
    Figures figures() const;
  };

  std::vector<ThreadInfo> tasks;
  std::vector<std::string> hosts;  // by ThreadInfo::part
  std::deque<Name> names;
  std::deque<Stack> stacks;
  std::deque<Entry> entries;
  SampledProfile sampled;

  std::uint64_t events = 0;  // losses apart
  std::uint64_t lost = 0;    // events, in the gaps whose size is known
  std::uint64_t gaps = 0;
  std::uint64_t dropped = 0;  // starts that were given up, because their end may be missing
  // Times that a CPU left a task that it was not seen to run, with no loss to explain it.
  std::uint64_t missing_switches = 0;
  std::vector<std::string> unsynchronised;  // the names of such peers
  bool too_many_entries = false;            // later ones are charged to no particular task
  bool too_many_stacks = false;             // later ones are left out
};

}  // namespace weft
