#pragma once

#include <string>

#include "capture/segment_file.h"

namespace weft {

// Where a recording keeps its segment once that has been moved out of memory.
inline constexpr const char* kRetiredSegmentFile = "/rings";

// Frees the memory of a segment whose recorder was killed. Its content moves into its recording, if
// that still waits for `recover`. The caller holds its lock.
void retire_segment(const SegmentFile& segment);

// Retires every segment in `directory` that we may open, and that has neither recorder nor
// programs.
void sweep_segments(const std::string& directory);

}  // namespace weft
