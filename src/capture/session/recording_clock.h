#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "recording/manifest.h"

namespace weft {

inline constexpr const char* kTscClock = "x86-tsc";

// The processor's own counter. ftrace can stamp events with the TSC, but not with arm64's.
#if defined(__x86_64__)
inline constexpr std::string_view kCounterClock = kTscClock;
#else
inline constexpr std::string_view kCounterClock = "arm64-cntvct";
#endif

// Why the counter cannot be trusted on this machine; nothing if it can.
std::optional<std::string> counter_objection();

// The names that clock_id_of knows, as a list for people.
std::string readable_clocks();

// What ring::read_clock takes for a clock's name; nothing for one that only the kernel can read.
std::optional<std::int32_t> clock_id_of(const std::string& name);

// Anchors a clock to the wall. With no name: the counter where it can be trusted and every source
// can read it, else "mono". The counter's rate is a first estimate, good to about 100 ppm.
RecordingClock start_clock(const std::string& name, bool programs_only = false);

// Measures the counter's rate again, over all the time since the anchor or the last suspend.
void refine_clock(RecordingClock& clock);

// One moment on three clocks.
struct ClockReading {
  Ticks ticks{};
  std::int64_t mono_ns = 0;
  std::int64_t wall_ns = 0;
};
ClockReading read_clocks(const RecordingClock& clock);

// A clock that only the kernel can read is stood in for by CLOCK_MONOTONIC.
Ticks now_on(const RecordingClock& clock);

}  // namespace weft
