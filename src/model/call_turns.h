#pragma once

#include <cstdint>

#include "timeline/derived_spans.h"
#include "timeline/selected_source.h"

// Turns, as a kernel's system calls show them. Where a thread may only have been idle, its turn
// ends: one that is too short misleads less than an idle wait that is called slow.
namespace weft {

// A trace.dat may describe events that it does not hold, so this looks at the first ones.
bool has_system_calls(const Part& part);

// Returns how many turns are left out because of losses.
std::uint64_t find_turns_in_calls(const Timeline& timeline, const Part& part, DerivedSpans& spans,
                                  Progress& progress);

}  // namespace weft
