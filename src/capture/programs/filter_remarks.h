#pragma once

#include <string>
#include <vector>

#include "capture/options.h"
#include "capture/segment/segment_file.h"

namespace weft {

// Whether a program has joined that knows neither conditions nor --keep.
bool has_older_programs(const SegmentFile& segment);

// Where the programs could not do what the filters of -u and -x, or --keep, asked for.
std::vector<std::string> remarks_on_filters(const ProgramOptions& options,
                                            const SegmentFile& segment);

}  // namespace weft
