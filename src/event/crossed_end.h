#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "event/trace.h"

// The end of a scoped span is *crossed* if the span was not then the innermost of the thread, as
// happens under fibers. It names its begin by that one's raw time, in its last eight bytes.
namespace weft {

// Null for any other type.
inline const Field* began_field(const EventType& type) {
  const Field* field = type.kind == Kind::end ? type.find_field("span_began") : nullptr;
  return field != nullptr && field->role == Field::Role::context ? field : nullptr;
}

// The time that a source with these options gives to the begin.
inline std::optional<std::int64_t> begin_of_crossed(const Event& end, const Field& began,
                                                    const TimeOptions& time) {
  std::string scratch;
  return end.stream().trace->time_of(end.type->read(end, began, scratch).bits, time);
}

}  // namespace weft
