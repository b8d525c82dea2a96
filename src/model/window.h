#pragma once

#include <algorithm>
#include <cstdint>

#include "model/gaps.h"
#include "timeline/merge_ahead.h"

// Reading the events of a stretch of time.
namespace weft {

// It stops at the ends of time, which a damaged trace can reach.
inline std::int64_t later_by(std::int64_t ts, std::int64_t ns) {
  std::int64_t sum = 0;
  return !__builtin_add_overflow(ts, ns, &sum) ? sum : ns > 0 ? INT64_MAX : INT64_MIN;
}

// As open_window(), and with the helper library's events even where they are hidden.
Merge open_whole_window(std::span<const Part* const> parts, std::int64_t from,
                        const Progress& progress);

// Up to and including `to`, or until `visit` returns false.
template <class Visit>
void for_each_between(Merge merge, std::int64_t to, Visit visit) {
  constexpr std::size_t kAtOnce = 256;
  visit_each(std::move(merge), kAtOnce,
             [&](const Event& event) { return event.ts <= to && visit(event); });
}

}  // namespace weft
