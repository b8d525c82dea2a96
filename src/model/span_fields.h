#pragma once

#include <compare>
#include <string>
#include <vector>

#include "event/event_type.h"

namespace weft {

// A value that outlives its event and its trace.
struct KeptValue {
  Value::Type type = Value::Type::null;
  std::uint64_t bits = 0;
  std::string text;  // of a compound: as a ShowCompound has written it

  KeptValue() = default;
  explicit KeptValue(const Value& value) { *this = value; }
  // Equal numbers get the same type, since programs differ in the types that they give a field.
  KeptValue& operator=(const Value& value);

  Value view() const { return {type, bits, text}; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const KeptValue&) const = default;
};

struct SpanField {
  std::string name;
  KeptValue value;

  // NOLINTNEXTLINE(modernize-use-nullptr): as above.
  auto operator<=>(const SpanField&) const = default;
};
using SpanFields = std::vector<SpanField>;

// Null if there is none.
const SpanField* find_field(const SpanFields& fields, std::string_view name);

// Writes an array or a structure. Where it is null, those fields are left out.
using ShowCompound = std::string (*)(const Event&, const Field&);

// Replaces `fields` with the payload of a begin.
void read_fields(const Event& begin, SpanFields& fields, ShowCompound show);
// A field that the begin has too is named "end.NAME", or left out if it says the same.
void add_end_fields(const Event& end, SpanFields& fields, ShowCompound show);

}  // namespace weft
