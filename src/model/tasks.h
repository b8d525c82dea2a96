#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "event/event_type.h"

// The spans in an event loop's tasks do not nest by thread. Each has an id, and names its parent.
namespace weft {

// The id of the parent, or 0 for none. Nothing if the event is not the begin of such a span.
inline std::optional<std::uint64_t> task_parent_of(const Event& begin) {
  const Field* field = begin.type->find_field("span_parent");
  if (field == nullptr || field->role != Field::Role::context) return std::nullopt;
  std::string scratch;
  return begin.type->read(begin, *field, scratch).bits;
}

}  // namespace weft
