#pragma once

#include <string>
#include <vector>

#include "event/event_type.h"

namespace weft {

enum class Notation : std::uint8_t {
  text,        // a=1 b=[1,2] c={x=y}
  json,        // "a":1,"b":[1,2],"c":{"x":"y"}
  babeltrace,  // a = 1, b = [ [0] = 1, [1] = 2 ], c = { x = "y" }
};

// Writes the payload fields of one type's events, for one thread.
class FieldList {
 public:
  // `opening` goes before the first field, if there is one.
  FieldList(const EventType& type, Notation notation, std::string_view opening = {});

  void write(const Event& event, TextBuffer& out);

 private:
  struct Step {
    Snippet label;
    const Field* field;
    bool is_fixed_decimal;
  };

  void write_other(const Event& event, const Field& field, TextBuffer& out);

  Notation notation_;
  std::vector<Step> steps_;
  std::string scratch_;
};

}  // namespace weft
