#pragma once

#include <string_view>

#include "ftrace/changes.h"
#include "ftrace/settings.h"

// Events that weft adds to the kernel as kprobes, where no tracepoint tells what it needs.
namespace weft::ftrace {

inline constexpr std::string_view kProbeSystem = "weft";

// Defines those that the settings ask for by their full name. A kernel that refuses one simply
// lacks that event. Runs share them, and the last that uses one removes it.
void define_probes(Changes& changes, const Settings& settings);

}  // namespace weft::ftrace
