#pragma once

#include <string>

#include "capture/segment/segment_file.h"

// Segments whose recorder was killed. They may hold the only copy of their events, so they stay
// until those are in their recording, or the user frees them.
namespace weft {

// Where a recording keeps its segment once that has been moved out of memory.
inline constexpr const char* kRetiredSegmentFile = "/rings";

// Ends the recording for its programs, and moves the segment into that recording, if it can be
// found. The caller holds its lock.
void retire_segment(const SegmentFile& segment);

// Retires every segment in `directory` that is ours, and that has neither recorder nor programs.
void sweep_segments(const std::string& directory);

// Whether a live recorder began a recording at `directory`, wherever that has been moved since.
bool has_live_recorder(const std::string& directory);

// Frees the segment that the unfinished recording now at `directory` left when it was at `origin`.
void discard_segment_of(const std::string& directory, const std::string& origin);

// For each such segment in `directory` that we may open, a line that says how to recover or to
// free it. Each line starts with a line break, and lacks a full stop.
std::string advice_on_stale_segments(const std::string& directory);

}  // namespace weft
