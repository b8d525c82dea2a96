#pragma once

#include <string_view>

#include "capture/options.h"

namespace weft::remote {

// Throws an Error at anything that does more than select what is traced: a name that leads out of
// its place in tracefs, or one of the commands that tracefs takes among triggers and functions.
void check_from_peer(const KernelOptions& options);
void check_from_peer(const ProgramOptions& options);

// Whether it could be one of ftrace's.
bool is_clock_name(std::string_view name);

}  // namespace weft::remote
