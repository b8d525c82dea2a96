#pragma once

#include "timeline/timeline.h"

namespace weft {

// A thread in another pid namespace may end before the recorder can ask for its outer numbers. This
// fills them in: it is the task that next leaves the CPU on which it wrote an event.
void find_outer_tids(const Timeline& timeline, const Part& kernel, Part& user);

// For a recorder that was itself inside a namespace, and so took that one's numbers for the outer.
void forget_outer_ids(Part& user);

}  // namespace weft
