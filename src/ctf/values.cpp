#include "ctf/values.h"

#include <utility>

#include "ctf/unicode.h"

namespace weft::ctf {

namespace {

using Meaning = FieldClass::Meaning;

bool is_structure(const FieldClass& type) {
  return type.kind == FieldClass::Kind::structure && type.meaning != Meaning::wrapper;
}

}  // namespace

Value::Type value_type(const FieldClass& type) {
  if (type.meaning == Meaning::boolean) return Value::Type::boolean;
  if (type.meaning == Meaning::pointer) return Value::Type::pointer;
  if (type.meaning == Meaning::bytes) return Value::Type::bytes;
  if (type.meaning == Meaning::absent) return Value::Type::null;
  switch (type.kind) {
    case FieldClass::Kind::integer:
    case FieldClass::Kind::variable_integer:
    case FieldClass::Kind::bit_array:
      return type.is_signed ? Value::Type::signed_integer : Value::Type::unsigned_integer;
    case FieldClass::Kind::boolean:
      return Value::Type::boolean;
    case FieldClass::Kind::real:
      return type.length == 64 ? Value::Type::real64 : Value::Type::real32;
    case FieldClass::Kind::string:
    case FieldClass::Kind::text:
      return Value::Type::text;
    case FieldClass::Kind::blob:
      return Value::Type::bytes;
    default:
      return Value::Type::compound;
  }
}

Value number_value(const FieldClass& type, std::uint64_t bits) {
  const Value::Type result = value_type(type);
  if (type.kind == FieldClass::Kind::real)
    bits = std::bit_cast<std::uint64_t>(real_of(bits, type.length));
  return {result, result == Value::Type::boolean ? bits != 0 : bits};
}

Value bytes_value(const FieldClass& type, Bytes bytes, std::string& scratch) {
  const std::string_view text = as_text(bytes);
  if (type.meaning == Meaning::nullable_text && text == kNullText) return {};
  const bool whole = type.meaning != Meaning::plain || type.kind == FieldClass::Kind::blob ||
                     (type.kind == FieldClass::Kind::string && type.encoding == Encoding::utf8);
  return {value_type(type), 0, whole ? text : decode_text(bytes, type.encoding, scratch)};
}

bool ValueCatcher::begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) {
  value = type.meaning == Meaning::bytes ? bytes_value(type, {data, count}, scratch_)
                                         : Value{Value::Type::compound};
  return false;
}

std::string_view VisitorFeeder::name_of(const FieldClass& type) {
  return std::exchange(given_name_, std::nullopt).value_or(type.shown_name());
}

void VisitorFeeder::number(const FieldClass& type, std::uint64_t bits) {
  if (type.meaning != Meaning::hidden) visitor_.scalar(name_of(type), number_value(type, bits));
}

void VisitorFeeder::bytes(const FieldClass& type, Bytes bytes) {
  visitor_.scalar(name_of(type), bytes_value(type, bytes, scratch_));
}

bool VisitorFeeder::begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) {
  if (type.meaning == Meaning::bytes) {
    bytes(type, {data, count});
    return false;
  }
  const std::string_view name = name_of(type);
  if (type.meaning == Meaning::absent || (type.kind == FieldClass::Kind::optional && count == 0)) {
    visitor_.scalar(name, {});
    return false;
  }
  if (is_structure(type)) {
    visitor_.begin_structure(name);
  } else if (type.kind == FieldClass::Kind::array) {
    visitor_.begin_array(name);
  } else {
    given_name_ = name;
  }
  return true;
}

void VisitorFeeder::end(const FieldClass& type) {
  if (is_structure(type)) visitor_.end_structure();
  if (type.kind == FieldClass::Kind::array) visitor_.end_array();
}

}  // namespace weft::ctf
