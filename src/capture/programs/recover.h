#pragma once

#include <string>

#include "capture/programs/user_trace.h"
#include "capture/segment/segment_file.h"

namespace weft {

// Held from the start and given up at the end, so that a full disk still has room for the count of
// what it refused.
inline constexpr const char* kBallastFile = "/.ballast";

// Adds what is still in a killed recorder's rings, if there are any, to its files, and finishes
// them.
Totals recover_program_events(const SegmentFile* segment, const std::string& directory,
                              const Manifest& manifest, std::uint64_t max_size);

}  // namespace weft
