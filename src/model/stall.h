#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "model/thread_table.h"

namespace weft {

// What kept a runnable thread off the run queue.
enum class Throttle : std::uint8_t {
  none,
  some_limit,  // inferred: its CPU turned idle while it waited
  quota,       // its cgroup's
  real_time,
};

// A time, which has just ended, in which the kernel held a thread up. Unlike a thread's states,
// stalls of different kinds may overlap.
struct Stall {
  enum class Kind : std::uint8_t {
    none,
    throttled,
    probably_throttled,
    minor_faults,
    major_fault,
    reclaim,
    compaction
  };

  std::int64_t begin;
  ThreadId thread;
  Kind kind;
};

inline std::string_view name_of(Stall::Kind kind) {
  constexpr std::array kNames = {
      "",        "throttled", "probably throttled", "minor faults", "major fault",
      "reclaim", "compaction"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace weft
