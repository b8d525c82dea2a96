#pragma once

#include "dat/container.h"

namespace weft::dat {

// Adds the buffer in a data section whose BUFFER option is lost. trace-cmd writes that option
// last, so this is the usual state of a file that was cut short. The data shows where each CPU's
// part starts, and the CPUSTAT options show which CPUs had any.
void salvage_buffer(Container& file, const Section& section);

}  // namespace weft::dat
