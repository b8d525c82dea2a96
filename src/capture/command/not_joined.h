#pragma once

#include <string>

#include "capture/options.h"

// Why no process of the command joined the recording: a line of cause, and a line of advice.
namespace weft {

// What the dynamic loader and the shell exit with when they do not find something.
inline constexpr int kNotFoundStatus = 127;

// For a command that ended with that status.
std::string why_not_started(const RecordOptions& options);

// For any other that has tracepoints.
std::string why_not_joined(const std::string& command);

}  // namespace weft
