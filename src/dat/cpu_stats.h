#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dat/container.h"

namespace weft::dat {

// From a CPUSTAT option: a CPU's `stats` file when the recording ended.
struct CpuStats {
  std::string instance;
  std::uint32_t cpu = 0;
  std::uint64_t read_events = 0;
  // Events that the kernel refused. No sub-buffer marks them.
  std::uint64_t refused = 0;
};

std::vector<CpuStats> read_cpu_stats(const Container& file);

}  // namespace weft::dat
