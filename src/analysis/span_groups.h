#pragma once

#include <string>
#include <vector>

#include "analysis/durations.h"
#include "model/span_fields.h"
#include "timeline/selected_source.h"

namespace weft {

struct SpanGroup {
  SpanFields by;  // null where its spans lack the field
  Durations durations;
};

// The whole spans of one name, by the values of some fields.
struct GroupedSpans {
  std::string name;
  std::vector<SpanGroup> groups;  // the one with the most time first
  // Of the spans in groups that were left out, since there were too many.
  std::uint64_t other_count = 0;
  std::int64_t other_ns = 0;
};

// The names that group_spans() takes: the fields of spans, and those of their threads.
std::vector<std::string> grouping_fields(const Timeline& timeline);

// Leaves out the names that have none of the fields. Where there are too many groups, it reads
// twice, and keeps those with the most time and those with the slowest spans. Their figures are
// complete.
std::vector<GroupedSpans> group_spans(const Timeline& timeline, const Selection& selection,
                                      const std::vector<std::string>& fields, Progress& progress);

}  // namespace weft
