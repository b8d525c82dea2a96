#include "model/span_fields.h"

#include <algorithm>

#include "timeline/filter.h"

namespace weft {
namespace {

// Returns false if the field is not to be kept.
bool keep_field(const Event& event, const Field& field, ShowCompound show, SpanField& kept) {
  if (field.role != Field::Role::payload) return false;
  if (field.type != Value::Type::compound) {
    std::string scratch;
    kept.value = event.type->read(event, field, scratch);
  }
  if (field.type == Value::Type::compound || kept.value.type == Value::Type::compound) {
    if (show == nullptr) return false;
    kept.value = {Value::Type::compound, 0, show(event, field)};
  }
  kept.name = field.name;
  return true;
}

}  // namespace

KeptValue& KeptValue::operator=(const Value& value) {
  const bool fits_signed = value.type == Value::Type::unsigned_integer && value.as_signed() >= 0;
  type = fits_signed ? Value::Type::signed_integer : value.type;
  bits = value.bits;
  value.text.empty() ? text.clear() : void(text = value.text);
  return *this;
}

const SpanField* find_field(const SpanFields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &SpanField::name);
  return found != fields.end() ? &*found : nullptr;
}

void read_fields(const Event& begin, SpanFields& fields, ShowCompound show) {
  std::size_t count = 0;
  for (const Field& field : begin.type->fields) {
    if (field.role != Field::Role::payload) continue;
    if (count == fields.size()) fields.emplace_back();
    count += keep_field(begin, field, show, fields[count]);
  }
  fields.resize(count);
}

void add_end_fields(const Event& end, SpanFields& fields, ShowCompound show) {
  for (const Field& field : end.type->fields) {
    SpanField kept;
    if (!keep_field(end, field, show, kept)) continue;
    if (const SpanField* twin = find_field(fields, kept.name)) {
      if (twin->value == kept.value) continue;
      kept.name.insert(0, kOfEnd);
    }
    fields.push_back(std::move(kept));
  }
}

}  // namespace weft
