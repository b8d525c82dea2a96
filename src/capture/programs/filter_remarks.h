#pragma once

#include <string>
#include <vector>

#include "capture/options.h"
#include "capture/segment/segment_file.h"

namespace weft {

// Where the programs could not do what the filters of -u and -x, or --keep, asked for.
std::vector<std::string> remarks_on_filters(const ProgramOptions& options,
                                            const SegmentFile& segment);

}  // namespace weft
