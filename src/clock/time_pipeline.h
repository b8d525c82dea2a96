#pragma once

#include <cstdint>

#include "clock/scale.h"
#include "clock/shift_table.h"

namespace weft {

// A time as it is printed. For a clock without a scale, it is a bare count.
enum class Nanoseconds : std::int64_t {};

// From a stored time to a printed one, for one CPU: shift it to the recorder's clock, subtract the
// origin, scale, and add the offset. The result wraps at 64 bits; nothing before it does.
struct TimePipeline {
  CpuShift shift;
  Ticks origin{};
  Scale scale;
  std::int64_t offset = 0;

  Nanoseconds from_recorder(Ticks time) const {
    return Nanoseconds(static_cast<std::uint64_t>(scale.since(origin, time)) + offset);
  }
  Nanoseconds from_stored(PeerTicks time) { return from_recorder(shift.to_recorder(time)); }

  // Then a printed time is the stored one plus from_recorder(Ticks{0}).
  bool only_adds() const { return shift.is_identity() && scale == Scale{}; }
};

}  // namespace weft
