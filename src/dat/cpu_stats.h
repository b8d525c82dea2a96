#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dat/container.h"

namespace weft::dat {

// Stored times between which tracing was, or may have been, turned off.
struct OffGap {
  std::uint64_t from = 0;
  std::uint64_t until = 0;
};

// weft adds a line for each gap to a CPU's statistics.
inline constexpr std::string_view kOffGapKey = "tracing off:";
std::string off_gap_lines(std::span<const OffGap> gaps);
// Skips a line that makes no sense, or is out of order.
std::vector<OffGap> off_gaps_in(std::string_view stats);

// From a CPUSTAT option: a CPU's `stats` file when the recording ended.
struct CpuStats {
  std::string instance;
  std::uint32_t cpu = 0;
  std::uint64_t read_events = 0;
  // Events that the kernel refused. No sub-buffer marks them.
  std::uint64_t refused = 0;
  std::vector<OffGap> off_gaps;
};

std::vector<CpuStats> read_cpu_stats(const Container& file);

}  // namespace weft::dat
