#include "analysis/why/handover.h"

#include <algorithm>

#include "model/request_ids.h"
#include "model/span_events.h"

namespace weft::why {

const Span* find_work_for(const Timeline& timeline, const SpanTracker& tracker, const Span& hung,
                          ThreadDirectory& directory, const Progress& progress) {
  // Each costs a seek.
  constexpr std::size_t kMostTried = 256;
  std::vector<const Span*> later;
  tracker.for_each_open([&](const Span& span) {
    if (!span.has_id && span.part == hung.part && span.author->process == hung.author->process &&
        span.begin >= hung.begin) {
      later.push_back(&span);
    }
  });
  std::ranges::sort(later, {}, &Span::begin);
  later.resize(std::min(later.size(), kMostTried));
  const auto found = std::ranges::find_if(later, [&](const Span* span) {
    const SpanPlace place{span->part, span->tid, span->begin, span->begin,
                          tracker.names()[span->name]};
    const std::optional<SpanEvents> events = read_span(timeline, place, directory, progress);
    return events && request_id_of(events->fields->event()) == hung.id;
  });
  return found != later.end() ? *found : nullptr;
}

}  // namespace weft::why
