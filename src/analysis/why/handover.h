#pragma once

#include "model/spans.h"
#include "timeline/selected_source.h"

namespace weft::why {

// For a span with an id that never ended: the first scoped span of its process that began later,
// is still open, and has that id in a field named `id`.
const Span* find_work_for(const Timeline& timeline, const SpanTracker& tracker, const Span& hung,
                          ThreadDirectory& directory, const Progress& progress);

}  // namespace weft::why
