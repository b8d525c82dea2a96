#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "model/kept_fields.h"
#include "timeline/selected_source.h"
#include "timeline/threads.h"

namespace weft {

// Enough to find a span again, so that nothing need keep the fields of all.
struct SpanPlace {
  std::uint32_t part = 0;        // that has its begin
  std::int32_t tid = kNoThread;  // that begin's Event::tid
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::string name;
  bool is_open = false;  // it never ended, and `end` is the last time known
};

// What a span's own two events say.
struct SpanEvents {
  const Thread* beginner = nullptr;
  const Thread* ender = nullptr;
  bool has_id = false;
  std::shared_ptr<const KeptFields> fields;  // of its begin
};

// Reads only around those events. Gives nothing if the trace has no such begin.
std::optional<SpanEvents> read_span(const Timeline& timeline, const SpanPlace& span,
                                    ThreadDirectory& directory, const Progress& progress);

}  // namespace weft
