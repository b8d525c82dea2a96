#pragma once

#include "output/export.h"

namespace weft {

// Gives an export what `why` would say. Empty if the timeline has nothing to go by. The arguments
// must outlive it.
Diagnose diagnoser_for(const Timeline& timeline, Progress& progress);

}  // namespace weft
