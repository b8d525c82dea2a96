#pragma once

#include <cstdint>
#include <vector>

#include "timeline/timeline.h"

// A flight recorder leaves its history in place when it saves, so its saves and its final recording
// overlap. So do LTTng's snapshots.
namespace weft {

// Makes one part of those that are copies of the same buffers, with each event once. It belongs to
// the latest of their inputs. Call it before anything is read.
void join_saves(Timeline& timeline, Problems& problems);

// The durations of the spans that caused the saves which the part is from, as their programs
// measured them.
std::vector<std::int64_t> trigger_durations(const Timeline& timeline, const Part& part);

}  // namespace weft
