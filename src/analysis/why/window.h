#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/why.h"
#include "timeline/merge.h"
#include "timeline/threads.h"

// Reading a timeline from the middle.
namespace weft::why {

bool has_spans(const Part& part);
bool has_switches(const Part& part);

// The events of some parts from a time on. A loss comes when its gap may have begun, so that
// nothing which happened in the gap has been believed by then.
Merge open_window(std::span<const Part* const> parts, std::int64_t from, const Progress& progress);

// What a span's own two events say.
struct SpanEvents {
  const Thread* beginner = nullptr;
  const Thread* ender = nullptr;
  bool has_id = false;
  std::string fields;
  std::string json_fields;
};

// Gives nothing if the trace has no such begin.
std::optional<SpanEvents> read_span(const Timeline& timeline, const Subject& span,
                                    ThreadDirectory& directory, const Progress& progress);

}  // namespace weft::why
