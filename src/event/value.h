#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace weft {

// One decoded field, or one element of a compound field.
struct Value {
  enum class Type : std::uint8_t {
    null,
    boolean,
    signed_integer,
    unsigned_integer,
    pointer,
    real32,
    real64,
    text,
    bytes,
    compound,  // an array or a structure: walk it with EventType::visit_field
  };

  Type type = Type::null;
  std::uint64_t bits = 0;  // sign-extended if signed; a double's bits for both kinds of real
  std::string_view text;   // text and bytes

  std::int64_t as_signed() const { return static_cast<std::int64_t>(bits); }
  double as_real() const { return std::bit_cast<double>(bits); }
};

// Receives a field piece by piece. `name` is empty for an array's elements, and a Value's text
// lasts only for the call.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;
  virtual void scalar(std::string_view name, const Value& value) = 0;
  virtual void begin_array(std::string_view name) = 0;
  virtual void end_array() = 0;
  virtual void begin_structure(std::string_view name) = 0;
  virtual void end_structure() = 0;
};

}  // namespace weft
