#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "recording/manifest.h"

namespace weft {

inline constexpr const char* kTscClock = "x86-tsc";

// Why the TSC cannot be trusted on this machine; nothing if it can.
std::optional<std::string> tsc_objection();

// What ring::read_clock takes for a clock's name; nothing for one that only the kernel can read.
std::optional<std::int32_t> clock_id_of(const std::string& name);

// Anchors a clock to the wall. With no name: the TSC where it can be trusted, else "mono". The
// TSC's rate is a first estimate, good to about 100 ppm.
RecordingClock start_clock(const std::string& name);

// Measures the TSC's rate again, over all the time since the anchor.
void refine_clock(RecordingClock& clock);

// A clock that only the kernel can read is stood in for by CLOCK_MONOTONIC.
Ticks now_on(const RecordingClock& clock);

}  // namespace weft
