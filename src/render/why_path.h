#pragma once

#include <string>

#include "analysis/why.h"
#include "base/json_writer.h"

namespace weft::why {

// A request's way through threads, queues and machines, as a table with bars. Empty if it never
// left its thread.
std::string waterfall(const Explanation& explanation);

// The same rows, and the small ones too, as an array.
void write_path(JsonWriter& out, const Explanation& explanation);

}  // namespace weft::why
