#pragma once

#include <optional>

#include "analysis/why/inquirer.h"

namespace weft::why {

// A span that one thread begins and another ends may have waited in a queue, while the second
// thread served others of its name. `whole` asks about that thread during the whole span.
//
// If the thread's spans show that, the answer has the wait as one item, and the thread's own time
// only from when it took the span up.
std::optional<Answer> answer_after_queue(Inquirer& inquirer, const Subject& subject,
                                         const Thread& ender, const Question& whole);

}  // namespace weft::why
