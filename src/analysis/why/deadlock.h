#pragma once

#include <vector>

#include "analysis/why.h"
#include "model/spans.h"

namespace weft::why {

// A thread whose spans never ended waits in the innermost, and holds those around it. It waits for
// another thread that holds a span with the same name and fields. Gives the cycle of such waits
// that the thread of `hung` is in or leads to, if there is one.
std::vector<Waiter> find_deadlock(const Timeline& timeline, const SpanTracker& tracker,
                                  const Span& hung, ThreadDirectory& directory,
                                  const Progress& progress);

}  // namespace weft::why
