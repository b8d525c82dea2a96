#pragma once

#include <memory>
#include <string>

#include "event/problems.h"
#include "event/trace.h"

namespace weft::dat {

// Whether `path` is a regular file that starts as a trace.dat does.
bool looks_like_dat(const std::string& path);

// Reads a trace.dat's metadata. Throws an Error if too little is intact to read any event.
// `problems` must outlive the trace.
std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems);

}  // namespace weft::dat
