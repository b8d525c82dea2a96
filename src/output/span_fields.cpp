#include "output/span_fields.h"

#include "base/escape.h"

namespace weft {
namespace {

template <Notation kNotation>
std::string show_compound(const Event& event, const Field& field) {
  TextBuffer out;
  append_compound(out, event, field, kNotation);
  return std::string(out.view());
}

}  // namespace

ShowCompound compound_in(Notation notation) {
  return notation == Notation::json ? show_compound<Notation::json> : show_compound<Notation::text>;
}

void append_span_fields(TextBuffer& out, const SpanFields& fields, Notation notation) {
  const bool is_json = notation == Notation::json;
  if (is_json) out.append('{');
  for (const SpanField& field : fields) {
    if (&field != fields.data()) out.append(is_json ? ',' : ' ');
    is_json ? append_json_string(out, field.name) : append_escaped(out, field.name);
    out.append(is_json ? ':' : '=');
    field.value.type == Value::Type::compound ? out.append(field.value.text)
                                              : append_value(out, field.value.view(), notation);
  }
  if (is_json) out.append('}');
}

std::string shown(const SpanFields& fields, Notation notation) {
  TextBuffer out;
  append_span_fields(out, fields, notation);
  return std::string(out.view());
}

}  // namespace weft
