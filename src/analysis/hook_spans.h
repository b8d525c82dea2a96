#pragma once

#include <vector>

#include "analysis/profile_hook.h"
#include "timeline/selected_source.h"

namespace weft {

// Adds the hooks' pairs as spans, which are named after their starts. Throws a UsageError for a
// hook that does not fit the traces. Returns whether a loss cost any pair.
bool derive_hook_spans(Timeline& timeline, const std::vector<Hook>& hooks, Problems& problems,
                       Progress& progress);

}  // namespace weft
