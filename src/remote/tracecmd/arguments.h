#pragma once

#include <string>
#include <vector>

#include "capture/kernel/options.h"

namespace weft::remote::tracecmd {

// The options that make trace-cmd 3.1.6's agent trace the same. Throws an Error if it cannot.
std::vector<std::string> arguments_for(const KernelOptions& options, const std::string& clock);

}  // namespace weft::remote::tracecmd
