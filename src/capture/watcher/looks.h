#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "capture/watcher/thread_files.h"
#include "recording/samples.h"
#include "symbols/address_space.h"

namespace weft {

// An activity whose stack has no names yet.
struct Sight {
  Activity activity;
  std::vector<symbols::Location> stack;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Sight&) const = default;
};

// One thread's state and counters at one moment.
struct Look {
  std::int64_t ns = 0;  // on any one clock
  ThreadFiles::Times times;
  std::int64_t throttled_ns = 0;  // of its cgroups; it grows when a throttling ends
  std::uint64_t minor_faults = 0;
  std::uint64_t major_faults = 0;
  std::int64_t sleeps = 0;      // known only if it was running or runnable
  std::shared_ptr<Sight> wait;  // null if it was running or runnable; shared while the wait lasts
  // The nearest times at which it wrote an event. The wait lies between them.
  std::int64_t awake_before = 0;
  std::int64_t awake_after = INT64_MAX;
};

// A stretch of one thread's time.
struct Slice {
  std::int64_t begin;
  std::int64_t end;
  Activity::State state;
  Activity::Reason reason = Activity::Reason::none;
  const Sight* wait = nullptr;  // if it was blocked, and a look saw where
  bool is_exact = false;
};

// A wait that the helper library timed.
struct ExactWait {
  std::int64_t begin;
  std::int64_t end;
  Sight sight;
};

// What a thread did between looks at it, in order. Time that cannot be accounted for is left out.
//
// The counters say how long it ran and how long it waited for a CPU, but late. So this goes
// backwards, and gives what does not fit between two looks to the time before. The rest is sleep.
// A minor fault is only ever a guess here, from their rate.
std::vector<Slice> account_for(std::span<const Look> looks);

// The same, with these waits in their true places. They are in order, and do not overlap. A look
// that fell into one knows more of it, such as its file, and is believed first.
std::vector<Slice> account_for(std::span<const Look> looks, std::span<const ExactWait> waits);

}  // namespace weft
