#pragma once

#include <span>
#include <string>

#include "timeline/timeline.h"

namespace weft {

// Reports as damage whatever the finished recording of one machine, in `directory`, has lost since.
// `parts` are its traces.
//
// weft.json lists the files, and a stream's index shows a cut between two packets. Where either is
// lacking, this reads `parts`, and compares their events and losses with weft.json's counts.
void report_shortfall(const std::string& directory, const Manifest& manifest,
                      std::span<const Part> parts, Problems& problems);

}  // namespace weft
