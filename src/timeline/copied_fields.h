#pragma once

#include <string>

#include "event/event_type.h"

// An event's payload in a form that needs nothing of its trace.
namespace weft {

// Appends the payload to `out`.
void copy_fields(const Event& event, std::string& out);

// The type of an event whose `data` is such a copy. Its payload fields are those of `original`,
// which may be null.
class CopiedType : public EventType {
 public:
  explicit CopiedType(const EventType* original);

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override;

 protected:
  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override;
};

}  // namespace weft
