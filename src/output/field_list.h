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

  // What write() needs at `at`.
  std::size_t room() const { return room_; }

  // Writes at `at`, which is in the room after the end of `out`. Returns the new end, which has a
  // few bytes of room after it and is not committed.
  [[gnu::always_inline]] char* write(const Event& event, char* at, TextBuffer& out) {
    const std::uint8_t* const data = event.data;
    const std::uint32_t size = event.size;
    for (const Step& step : steps_) {
      at = step.label.put(at);
      if (step.end > size) [[unlikely]] {
        at = write_other(event, *step.field, at, out);
      } else if (step.shape == Shape::i32) {
        at = put_signed(at, load<std::int32_t>(data + step.end - 4));
      } else if (step.shape == Shape::u32) {
        at = put_unsigned(at, load<std::uint32_t>(data + step.end - 4));
      } else if (step.shape == Shape::u64) {
        at = put_unsigned(at, load<std::uint64_t>(data + step.end - 8));
      } else {
        at = put_signed(at, load<std::int64_t>(data + step.end - 8));
      }
    }
    return at;
  }

  void write(const Event& event, TextBuffer& out);

 private:
  // The usual fields are integers in this machine's byte order, at a fixed place, shown in decimal.
  enum class Shape : std::uint8_t { other, i32, u32, i64, u64 };
  struct Step {
    Snippet label;
    const Field* field;
    std::uint64_t end;  // of the field; past any event if its shape is `other`
    Shape shape;
  };

  static Shape shape_of(const Field& field, Notation notation);

  char* write_other(const Event& event, const Field& field, char* at, TextBuffer& out);
  void append_other(const Event& event, const Field& field, TextBuffer& out);

  Notation notation_;
  const Labelled* labelled_ = nullptr;  // the type, if labels of its fields are to be shown
  std::vector<Step> steps_;
  std::size_t room_ = kNumberRoom;  // and more for each label and number
  std::string scratch_;
};

}  // namespace weft
