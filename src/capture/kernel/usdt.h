#pragma once

#include <string>

#include "capture/options.h"

namespace weft {

// Finds the probes that --usdt asks for, and adds them to the kernel's settings. Throws if a glob
// matches none, or if the user may not trace the kernel.
void find_usdt_probes(RecordOptions& options);

// A line for each probe of one file, safe to print.
std::string list_usdt_probes(const std::string& path);

}  // namespace weft
