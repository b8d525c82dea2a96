#pragma once

#include <memory>
#include <vector>

#include "timeline/timeline.h"

namespace weft {

// A source for each of the part's streams. If its machine ended early, they say that all the rest
// is missing: each CPU of a kernel after its own last event, since CPUs send at their own pace, and
// the programs from the loss with which the recorder closed their trace.
std::vector<std::unique_ptr<Source>> open_part_sources(const Part& part);

}  // namespace weft
