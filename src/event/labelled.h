#pragma once

#include <cstdint>
#include <string_view>

#include "event/event_type.h"

namespace weft {

// What an EventType also is if its integers may have labels that text should show.
class Labelled {
 public:
  virtual bool has_labels(const Field& field) const = 0;
  // The first label of that value, as Value::bits has it; empty if there is none.
  virtual std::string_view label_of(const Field& field, std::uint64_t bits) const = 0;

 protected:
  ~Labelled() = default;
};

}  // namespace weft
