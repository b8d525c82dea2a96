#pragma once

#include <cstdint>
#include <optional>

#include "event/trace.h"

namespace weft {

// The time of a trace's earliest event or loss, from the start of each stream. A stream that starts
// before `floor` is left out.
std::optional<std::int64_t> peek_first_time(const Trace& trace, const TimeOptions& time,
                                            std::int64_t floor = INT64_MIN);
// Of its latest, from the end of each stream.
std::optional<std::int64_t> peek_last_time(const Trace& trace, const TimeOptions& time);

inline std::optional<std::int64_t> earlier(std::optional<std::int64_t> a,
                                           std::optional<std::int64_t> b) {
  return !a || (b && *b < *a) ? b : a;
}

}  // namespace weft
