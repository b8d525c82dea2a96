#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "timeline/timeline.h"

namespace weft {

// A stream that is cut between two packets looks whole, and only its index shows the cut. So if a
// finished recording lacks an index, this reads `parts`, the traces of the machine in `directory`,
// and reports damage if they hold fewer events than weft.json says were `recorded`.
void report_shortfall(const std::string& directory, std::uint64_t recorded,
                      std::span<const Part> parts, Problems& problems);

}  // namespace weft
