#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clock/shift_table.h"

namespace weft {

// From `time` until the next point, a shifted time is within `error_ns` of the truth.
struct ErrorPoint {
  PeerTicks time{};
  std::uint64_t error_ns = 0;

  bool operator==(const ErrorPoint&) const = default;
};

// How wrong a shifted time can be.
struct ErrorBound {
  std::vector<ErrorPoint> points;  // rising strictly in time
  // Nanoseconds that the error gains for each tick before the first point or after the last.
  double growth = 0;

  // Nothing if there are no points. At most INT64_MAX.
  std::optional<std::uint64_t> at(PeerTicks time) const;

  bool operator==(const ErrorBound&) const = default;
};

// A jump of one clock against the other, somewhere between two readings of the peer's.
struct ClockStep {
  PeerTicks from{};
  PeerTicks to{};
  std::int64_t size_ns = 0;  // positive if the peer's clock jumped ahead

  bool operator==(const ClockStep&) const = default;
};

// All that synchronising with one peer found.
struct ClockSync {
  static constexpr std::size_t kMaxSteps = 256;

  std::string protocol;  // empty if the peer could not be synchronised
  std::string note;      // why not, or why a more accurate protocol was given up
  // Has a list for each CPU, or one shared. portable_table() makes a TIME_SHIFT of it.
  ShiftTable table;
  std::vector<ErrorBound> errors;  // one for each of the table's lists
  double drift_ppm = 0;            // positive if the peer's clock runs fast
  std::vector<ClockStep> steps;    // the first kMaxSteps
  std::uint64_t probes = 0;
  std::uint64_t round_trip_ns = 0;  // of the quickest probe

  bool is_synchronised() const { return !protocol.empty(); }
  // Null if the bound is not known.
  const ErrorBound* error_for(std::uint32_t cpu) const;
  // The largest error from the first measurement to the last.
  std::uint64_t worst_error_ns() const;

  bool operator==(const ClockSync&) const = default;
};

// The same shifts, or up to two ticks later, in the form that trace-cmd reads correctly: equally
// long lists for at least `cpu_count` CPUs, with samples so close that its 64-bit products do not
// overflow. What only concerns times before `from` is left out. `table` has no scalings.
ShiftTable portable_table(const ShiftTable& table, std::uint32_t cpu_count, PeerTicks from = {});

}  // namespace weft
