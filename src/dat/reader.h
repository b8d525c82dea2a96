#pragma once

#include <memory>
#include <string>

#include "event/problems.h"
#include "event/trace.h"

namespace weft::dat {

// Whether `path` is a regular file that starts as a trace.dat does.
bool looks_like_dat(const std::string& path);

// Reads a trace.dat's metadata. Damage goes to `problems`, which must outlive the trace. Throws an
// Error if the file is not a trace.dat, is of a kind that weft does not know, or passes a limit.
std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems);

// Whether `weft export` wrote `trace`, which is from open_trace().
bool is_export(const Trace& trace);
// Likewise, whether weft recorded it.
bool is_by_weft(const Trace& trace);

}  // namespace weft::dat
