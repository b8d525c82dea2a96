#pragma once

#include <string>
#include <vector>

#include "capture/options.h"

namespace weft::cli {

// The options that trace-cmd's recorder forwards to an agent. Throws a UsageError at any that is
// not about kernel tracing, and at a command.
PeerOptions parse_tracecmd_arguments(const std::vector<std::string>& arguments);

}  // namespace weft::cli
