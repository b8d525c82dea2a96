#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "clock/time_pipeline.h"
#include "dat/container.h"
#include "event/trace.h"

namespace weft::dat {

// What a file's options say about its times.
struct FileClock {
  explicit FileClock(const Container& file);

  ClockInfo info() const;
  // It refers to this object.
  TimePipeline pipeline(std::uint32_t cpu, const TimeOptions& options) const;

  std::string name;      // empty if unknown
  std::string shown_as;  // the clock by which trace-cmd decides how to print times
  bool counts_nanoseconds = true;
  std::optional<ShiftTable> shift;  // TIME_SHIFT
  std::optional<Scale> scale;       // TSC2NSEC
  Ticks origin{};
  std::optional<std::int64_t> date;  // DATE, in ns
  std::int64_t offset = 0;           // OFFSET, less what stands in for the origin
  std::uint64_t trace_id = 0;
  std::string boot_id;
  WallSteps wall_steps;

 private:
  void read_name(const Container& file);
  void apply(const Container& file, const StoredOption& option);
};

// The word in brackets in the text of a trace_clock file; a bare name is itself.
std::string active_clock(std::string_view trace_clock);

}  // namespace weft::dat
