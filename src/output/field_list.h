#pragma once

#include <string>
#include <vector>

#include "event/event_type.h"

namespace weft {

class Labelled;

enum class Notation : std::uint8_t {
  text,        // a=1 b=[1,2] c={x=y}
  json,        // "a":1,"b":[1,2],"c":{"x":"y"}
  babeltrace,  // a = 1, b = [ [0] = 1, [1] = 2 ], c = { x = "y" }
};

void append_value(TextBuffer& out, const Value& value, Notation notation);
void append_compound(TextBuffer& out, const Event& event, const Field& field, Notation notation);

// Calls `visit` with each Value of a field that is a flat array.
template <class Visit>
void for_each_element(const Event& event, const Field& field, const Visit& visit) {
  struct Visitor final : FieldVisitor {
    explicit Visitor(const Visit& function) : call(function) {}
    void scalar(std::string_view, const Value& value) override { call(value); }
    void begin_array(std::string_view) override {}
    void end_array() override {}
    void begin_structure(std::string_view) override {}
    void end_structure() override {}
    const Visit& call;
  } visitor(visit);
  event.type->visit_field(event, field, visitor);
}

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
  const Labelled* labelled_ = nullptr;  // the type, if labels of its fields are to be shown
  std::vector<Step> steps_;
  std::size_t room_ = 0;          // for all the labels and a number each
  std::uint32_t least_size_ = 0;  // of an event that has all the usual fields
  std::string scratch_;
};

}  // namespace weft
