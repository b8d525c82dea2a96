#pragma once

#include "formats/formats.h"

// What ftrace prints: tracefs's `trace` and `trace_pipe`, `trace-cmd report`, and atrace.
namespace weft::ftrace_text {

bool is_trace(const PathToOpen& found);
Traces open_traces(const std::string& path, Problems& problems);

}  // namespace weft::ftrace_text
