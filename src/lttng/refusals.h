#pragma once

#include <string_view>

namespace weft::lttng {

// Tells this recorder and later ones, for their summaries, that something is not recorded as
// LTTng would. `event` is null for a whole provider; `what` goes on from the name.
void refuse(const char* provider, const char* event, std::string_view what);

// For a recorder that has just come. Async-signal-safe.
void repeat_refusals();

}  // namespace weft::lttng
