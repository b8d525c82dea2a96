#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ftrace/settings.h"

namespace weft {

// How a trace.dat of kernel events is written.
struct KernelFileOptions {
  int version = 7;
  bool compress = true;  // with zstd; version 6 is never compressed
  bool all_formats = false;
  bool date = false;  // show wall-clock times
};

struct KernelOptions {
  ftrace::Settings ftrace;
  KernelFileOptions file;
  std::vector<std::string> usdt;  // as typed; `ftrace` has the probes once they are found
  bool top_level = false;
  bool tsc2nsec = false;                     // the user insists on the clock "x86-tsc"
  std::uint64_t max_kb_per_cpu = 0;          // on disk; 0 for no limit
  int priority = 0;                          // SCHED_FIFO, for the threads that drain; 0 for none
  std::optional<std::uint64_t> interval_us;  // the longest time between two drains
  // The first option given that means nothing without kernel events, such as "-b".
  std::string first_modifier;

  // Whether any kernel event or tracer is asked for.
  bool wanted() const {
    for (const ftrace::BufferSettings& buffer : ftrace.buffers) {
      if (buffer.traces_something() || !buffer.name.empty()) return true;
    }
    return top_level || !usdt.empty();
  }
};

}  // namespace weft
