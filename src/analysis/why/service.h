#pragma once

#include "analysis/why/replies.h"

namespace weft::why {

// The time of a span with an id that has ended: that of each thread while it worked for the span,
// and a queue wherever none did. `whole` asks about the thread that ended it, during the whole
// span. Without `replies`, it neither follows those nor says what was ahead in a queue.
Answer answer_for_request(Inquirer& inquirer, Replies* replies, const Subject& subject,
                          const SpanEvents& events, const Question& whole);

}  // namespace weft::why
