#pragma once

#include "timeline/selected_source.h"

namespace weft {

// Adds weft:turn spans for each machine whose programs wrote none: from its kernel's system calls,
// and otherwise from the watcher's samples. Returns whether a loss cost any.
bool derive_turns(Timeline& timeline, Problems& problems, Progress& progress);

}  // namespace weft
