#pragma once

#include <cstdint>
#include <vector>

#include "model/spans.h"
#include "timeline/selected_source.h"

namespace weft {

// A span that never ended, though no loss could have hidden its end.
struct OpenSpan {
  const Span* span;
  // The last time that it is known to have been open: when its trace ended, or, where the kernel's
  // events show that, when its thread did. A wake-up only to die is already past that time.
  std::int64_t until;

  std::int64_t age() const { return span->duration_until(until); }
};

// The wanted ones, when the tracker has taken all events up to `to`. A trace that goes on after
// that has none. Those that are surely younger than `least_age` are left out, which saves reading.
std::vector<OpenSpan> find_open_spans(const Timeline& timeline, const SpanTracker& tracker,
                                      std::int64_t to, const Progress& progress,
                                      std::int64_t least_age = 0);

}  // namespace weft
