#pragma once

#include <optional>

#include "analysis/why/inquirer.h"
#include "model/spans.h"

namespace weft::why {

// A span that one thread begins and another ends may have waited in a queue, while the second
// thread served others of its name. `whole` asks about that thread during the whole span.
//
// If the thread's spans show that, the answer has the wait as one item, and the thread's own time
// only from when it took the span up.
std::optional<Answer> answer_after_queue(Inquirer& inquirer, const Subject& subject,
                                         const Thread& ender, const Question& whole);

// For a span with an id that never ended: the first scoped span of its process that began later,
// is still open, and has that id in a field named `id`.
const Span* find_work_for(const Timeline& timeline, const SpanTracker& tracker, const Span& hung,
                          ThreadDirectory& directory, const Progress& progress);

}  // namespace weft::why
