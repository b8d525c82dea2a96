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
  // The usual fields are integers in this machine's byte order, at a fixed place, shown in decimal.
  enum class Shape : std::uint8_t { other, i32, u32, i64, u64 };
  struct Step {
    Snippet label;
    const Field* field;
    std::uint32_t offset;
    Shape shape;
  };

  static Shape shape_of(const Field& field, Notation notation);

  void write_other(const Event& event, const Field& field, TextBuffer& out);

  Notation notation_;
  std::vector<Step> steps_;
  std::size_t room_ = 0;          // for all the labels and a number each
  std::uint32_t least_size_ = 0;  // of an event that has all the usual fields
  std::string scratch_;
};

}  // namespace weft
