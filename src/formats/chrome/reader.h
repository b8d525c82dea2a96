#pragma once

#include "formats/formats.h"

// Chrome's Trace Event Format, in JSON.
namespace weft::chrome {

bool is_trace(const PathToOpen& found);
Traces open_traces(const std::string& path, Problems& problems);

}  // namespace weft::chrome
