#pragma once

#include <cstdint>
#include <optional>

#include "ftrace/instance.h"
#include "recording/manifest.h"

struct perf_event_mmap_page;

namespace weft {

// The TSC's scale on a perf event's first page, if the kernel gives one.
std::optional<Scale> tsc_scale_in(const perf_event_mmap_page& page);

// What the kernel knows about its trace clock, and a program could only estimate.
struct KernelClock {
  Scale tsc_scale{.mult = 0};  // perf's; none unless the clock is a TSC that perf describes
  // For a clock in nanoseconds that only the kernel reads, such as "local"; else 0.
  Ticks anchor{};
  std::int64_t anchor_wall_ns = 0;

  static KernelClock of(const ftrace::Instance& instance);
  void apply_to(RecordingClock& clock) const;
};

}  // namespace weft
