#include "ctf/export/value_encoder.h"

#include "base/error.h"
#include "ctf/export/tsdl_writer.h"

namespace weft::ctf {
namespace {

using Meaning = FieldClass::Meaning;
using Type = Value::Type;

// Besides one for each Value::Type.
constexpr char kTextWithNul = 'z';

char code_of(Type type) {
  return static_cast<char>('a' + static_cast<int>(type));
}

std::uint64_t integer_bits(const Field& field) {
  return field.width != 0 ? 8 * field.width : 64;
}

FieldClass class_of(char code, const Field& field) {
  if (code == kTextWithNul) {
    return {.kind = FieldClass::Kind::text,
            .meaning = Meaning::whole_text,
            .encoding = Encoding::utf8,
            .alignment = 8};
  }
  const auto type = static_cast<Type>(code - 'a');
  if (type == Type::text) return plain_string();
  if (type == Type::bytes) return plain_bytes();
  if (type == Type::null || type == Type::compound)
    return {.meaning = Meaning::absent, .alignment = 8};
  if (type == Type::real32 || type == Type::real64) {
    return {
        .kind = FieldClass::Kind::real, .alignment = 8, .length = type == Type::real32 ? 32U : 64U};
  }
  FieldClass number = plain_integer(integer_bits(field), type == Type::signed_integer);
  if (field.hex || type == Type::pointer) number.base = 16;
  if (type == Type::pointer) number.meaning = Meaning::pointer;
  if (type == Type::boolean) number.meaning = Meaning::boolean;
  return number;
}

}  // namespace

const std::string& ValueEncoder::encode(const Event& event, FieldWriter& out) {
  out_ = &out;
  shape_.clear();
  visit_scope(event, false);
  visit_scope(event, true);
  return shape_;
}

EventClass ValueEncoder::describe(const Event& event) {
  FieldWriter unused;
  out_ = &unused;
  EventClass result{.name = event.type->name};
  if (event.type->kind != Kind::instant) result.weft_kind = name_of(event.type->kind);
  for (Root* root : {&result.context, &result.payload}) {
    open_ = {plain_structure()};
    visit_scope(event, root == &result.payload);
    if (!open_[0].children.empty()) *root = std::make_unique<FieldClass>(std::move(open_[0]));
  }
  open_.clear();
  out_ = nullptr;
  return result;
}

void ValueEncoder::visit_scope(const Event& event, bool payload) {
  for (const Field& field : event.type->fields) {
    field_ = &field;
    if ((field.role == Field::Role::payload) == payload)
      event.type->visit_field(event, field, *this);
  }
}

char ValueEncoder::write(const Value& value) {
  if (value.type == Type::text && value.text.find('\0') == std::string_view::npos) {
    out_->string(value.text);
  } else if (value.type == Type::text || value.type == Type::bytes) {
    refuse_nesting();
    out_->number(value.text.size(), kHiddenLengthBits);
    out_->bytes(value.text);
    if (value.type == Type::text) return kTextWithNul;
  } else if (value.type == Type::real32) {
    out_->number(std::bit_cast<std::uint32_t>(static_cast<float>(value.as_real())), 32);
  } else if (value.type != Type::null && value.type != Type::compound) {
    out_->number(value.bits, value.type == Type::real64 ? 64 : integer_bits(*field_));
  }
  return code_of(value.type);
}

void ValueEncoder::declare(std::string_view name, FieldClass type) {
  if (type.kind == FieldClass::Kind::array || type.kind == FieldClass::Kind::text) {
    add_counted_member(open_.back(), std::move(type), escape_name(name));
  } else {
    add_member(open_.back(), std::move(type), escape_name(name));
  }
}

void ValueEncoder::scalar(std::string_view name, const Value& value) {
  const char code = write(value);
  if (array_) {
    if (array_->count++ != 0 && code != array_->element)
      fail("cannot export `{}`: its elements differ in type", field_->name);
    array_->element = code;
    return;
  }
  shape_ += code;
  if (!open_.empty()) declare(name, class_of(code, *field_));
}

void ValueEncoder::begin_array(std::string_view name) {
  refuse_nesting();
  array_ = {out_->view().size(), 0, code_of(Type::unsigned_integer)};
  out_->number(0, kHiddenLengthBits);
  if (!open_.empty())
    open_.push_back({.kind = FieldClass::Kind::array, .alignment = 8, .name = std::string(name)});
}

void ValueEncoder::end_array() {
  if (!array_) return;
  out_->overwrite(array_->length_offset, array_->count);
  shape_.append({'[', array_->element});
  if (!open_.empty()) open_.back().children.push_back(class_of(array_->element, *field_));
  array_.reset();
  close();
}

void ValueEncoder::begin_structure(std::string_view name) {
  refuse_nesting();
  shape_ += '{';
  if (!open_.empty()) open_.push_back({.alignment = 8, .name = std::string(name)});
}

void ValueEncoder::end_structure() {
  shape_ += '}';
  close();
}

void ValueEncoder::refuse_nesting() const {
  if (array_)
    fail("cannot export `{}`: it is an array of something other than numbers or text",
         field_->name);
}

void ValueEncoder::close() {
  if (open_.empty()) return;
  FieldClass type = std::move(open_.back());
  open_.pop_back();
  const std::string name = type.name;
  declare(name, std::move(type));
}

}  // namespace weft::ctf
