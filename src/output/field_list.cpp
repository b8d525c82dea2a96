#include "output/field_list.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/escape.h"
#include "event/labelled.h"

namespace weft {
namespace {

std::string_view separator_in(Notation notation) {
  return notation == Notation::text ? " " : notation == Notation::json ? "," : ", ";
}

void append_label(TextBuffer& out, std::string_view name, Notation notation) {
  if (notation == Notation::json) {
    append_json_string(out, name);
    return out.append(':');
  }
  append_escaped(out, name);
  out.append(notation == Notation::text ? "=" : " = ");
}

// The shortest digits that read back as the same number.
void append_real(TextBuffer& out, const Value& value, Notation notation) {
  const double real = value.as_real();
  if (notation == Notation::json && !std::isfinite(real)) {
    return out.append(std::isnan(real) ? "\"NaN\"" : real > 0 ? "\"Infinity\"" : "\"-Infinity\"");
  }
  char* at = out.reserve(kNumberRoom);
  out.commit(value.type == Value::Type::real32
                 ? std::to_chars(at, at + kNumberRoom, static_cast<float>(real)).ptr
                 : std::to_chars(at, at + kNumberRoom, real).ptr);
}

void append_hex_text(TextBuffer& out, const Value& value, Notation notation) {
  if (notation == Notation::json) out.append('"');
  if (value.type == Value::Type::bytes) {
    char* at = out.reserve(2 * value.text.size() + kNumberRoom);
    for (const char byte : value.text) at = put_hex(at, static_cast<std::uint8_t>(byte), 2);
    out.commit(at);
  } else {
    out.append("0x");
    out.commit(put_hex(out.reserve(kNumberRoom), value.bits, 1, notation == Notation::babeltrace));
  }
  if (notation == Notation::json) out.append('"');
}

class CompoundWriter final : public FieldVisitor {
 public:
  CompoundWriter(TextBuffer& out, Notation notation) : out_(out), notation_(notation) {}

  void scalar(std::string_view name, const Value& value) override {
    begin_item(name);
    append_value(out_, value, notation_);
  }
  void begin_array(std::string_view name) override { open(name, true); }
  void end_array() override { close(']'); }
  void begin_structure(std::string_view name) override { open(name, false); }
  void end_structure() override { close('}'); }

 private:
  struct Level {
    bool is_array = false;
    std::uint64_t items = 0;
  };

  // The outermost item's label is already written.
  void begin_item(std::string_view name) {
    if (depth_ == 0) return;
    if (notation_ == Notation::babeltrace) {
      out_.append(level_.items == 0 ? " " : ", ");
      if (level_.is_array) append_label(out_, '[' + std::to_string(level_.items) + ']', notation_);
    } else if (level_.items != 0) {
      out_.append(level_.is_array || notation_ == Notation::json ? ',' : ' ');
    }
    if (!level_.is_array) append_label(out_, name, notation_);
    ++level_.items;
  }

  void open(std::string_view name, bool is_array) {
    begin_item(name);
    out_.append(is_array ? '[' : '{');
    if (depth_++ != 0) outer_.push_back(level_);
    level_ = {is_array};
  }

  void close(char bracket) {
    if (notation_ == Notation::babeltrace) out_.append(' ');
    out_.append(bracket);
    if (--depth_ == 0) return;
    level_ = outer_.back();
    outer_.pop_back();
  }

  TextBuffer& out_;
  Notation notation_;
  std::size_t depth_ = 0;
  Level level_;  // apart from `outer_`, so that a flat array allocates nothing
  std::vector<Level> outer_;
};

}  // namespace

void append_value(TextBuffer& out, const Value& value, Notation notation) {
  switch (value.type) {
    case Value::Type::signed_integer:
      return out.append_signed(value.as_signed());
    case Value::Type::unsigned_integer:
      return out.append_unsigned(value.bits);
    case Value::Type::boolean:
      return out.append(value.bits != 0 ? "true" : "false");
    case Value::Type::real32:
    case Value::Type::real64:
      return append_real(out, value, notation);
    case Value::Type::pointer:
    case Value::Type::bytes:
      return append_hex_text(out, value, notation);
    case Value::Type::text:
      return notation == Notation::text ? append_escaped(out, value.text)
                                        : append_json_string(out, value.text);
    default:
      return out.append(notation == Notation::json ? "null" : "(null)");
  }
}

void append_compound(TextBuffer& out, const Event& event, const Field& field, Notation notation) {
  const std::size_t before = out.size();
  CompoundWriter writer(out, notation);
  event.type->visit_field(event, field, writer);
  if (out.size() == before) append_value(out, {}, notation);
}

FieldList::FieldList(const EventType& type, Notation notation, std::string_view opening)
    : notation_(notation) {
  const auto* labelled =
      notation == Notation::text ? dynamic_cast<const Labelled*>(&type) : nullptr;
  for (const Field& field : type.fields) {
    if (field.role != Field::Role::payload) continue;
    TextBuffer label;
    label.append(steps_.empty() ? opening : separator_in(notation));
    append_label(label, field.name, notation);
    const bool has_labels = labelled != nullptr && labelled->has_labels(field);
    if (has_labels) labelled_ = labelled;
    const Shape shape = has_labels ? Shape::other : shape_of(field, notation);
    const std::uint64_t end =
        shape == Shape::other ? UINT64_MAX : std::uint64_t{field.offset} + field.width;
    steps_.push_back({Snippet(label.view()), &field, end, shape});
    room_ += steps_.back().label.room() + kNumberRoom;
  }
}

FieldList::Shape FieldList::shape_of(const Field& field, Notation notation) {
  if (field.width < 4 || field.order != std::endian::native ||
      (field.hex && notation != Notation::json)) {
    return Shape::other;
  }
  if (field.type == Value::Type::signed_integer) return field.width == 4 ? Shape::i32 : Shape::i64;
  if (field.type == Value::Type::unsigned_integer)
    return field.width == 4 ? Shape::u32 : Shape::u64;
  return Shape::other;
}

void FieldList::append_other(const Event& event, const Field& field, TextBuffer& out) {
  Value value{Value::Type::compound};
  if (field.type != Value::Type::compound) value = event.type->read(event, field, scratch_);
  if (value.type == Value::Type::compound) return append_compound(out, event, field, notation_);
  const std::string_view label =
      labelled_ != nullptr && value.type != Value::Type::null && labelled_->has_labels(field)
          ? labelled_->label_of(field, value.bits)
          : "";
  if (!label.empty()) {
    append_escaped(out, label);
    out.append('(');
  }
  const bool is_signed = value.type == Value::Type::signed_integer;
  if (field.hex && notation_ != Notation::json &&
      (is_signed || value.type == Value::Type::unsigned_integer)) {
    if (field.width != 0) value.bits &= ~std::uint64_t{0} >> (64 - 8 * field.width);
    value.type = Value::Type::pointer;
  }
  append_value(out, value, notation_);
  if (!label.empty()) out.append(')');
}

[[gnu::noinline]] char* FieldList::write_other(const Event& event, const Field& field, char* at,
                                               TextBuffer& out) {
  out.commit(at);
  append_other(event, field, out);
  return out.reserve(room_);
}

[[gnu::flatten]] void FieldList::write(const Event& event, TextBuffer& out) {
  out.commit(write(event, out.reserve(room_), out));
}

}  // namespace weft
