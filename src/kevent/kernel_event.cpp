#include "kevent/kernel_event.h"

#include <algorithm>

#include "kevent/printk.h"

namespace weft::kevent {
namespace {

using Type = Value::Type;

Type type_of_number(const FormatField& field) {
  if (field.is_pointer) return Type::pointer;
  return field.is_signed ? Type::signed_integer : Type::unsigned_integer;
}

}  // namespace

KernelEvent::KernelEvent(std::string system, Format format, const Kernel& kernel)
    : system_(std::move(system)),
      format_(std::move(format)),
      kernel_(kernel),
      pid_(format_.find("common_pid")) {
  name = system_ + ':' + format_.name;
  label = format_.name;
  call_ = is_ftrace("function") || is_ftrace("func_repeats") ? Call::function
          : is_ftrace("funcgraph_entry")                     ? Call::graph_entry
          : is_ftrace("funcgraph_exit")                      ? Call::graph_exit
          : is_ftrace("kernel_stack")                        ? Call::stack
                                                             : Call::none;
  may_fold = call_ == Call::graph_exit;
  fields.reserve(format_.fields.size());
  for (const FormatField& stored : format_.fields) {
    const auto place = static_cast<std::uint32_t>(fields.size());
    Field& field = fields.emplace_back(Field{stored.name, type_of(stored)});
    if (place < format_.common_fields) field.role = Field::Role::context;
    if (stored.is_number() && field.type != Type::text) field.width = stored.size;
    field.order = kernel.abi.order;
    field.offset = stored.offset;
    field.index = place;
    const bool is_stack = is_ftrace("kernel_stack") || is_ftrace("user_stack");
    if (field.type == Type::compound)
      field.element = is_stack ? Type::pointer : type_of_number(stored);
  }
}

Value::Type KernelEvent::type_of(const FormatField& field) const {
  // A trace_printk()'s stored arguments mean nothing alone, so they stand for its message.
  if ((is_ftrace("bprint") && field.name == "buf") || (is_ftrace("bputs") && field.name == "str"))
    return Type::text;
  if (field.is_number()) return type_of_number(field);
  if (field.is_text && !is_ftrace("raw_data")) return Type::text;
  const std::uint32_t size = field.element_size;
  return field.shape != FormatField::Shape::scalar && (size == 2 || size == 4 || size == 8)
             ? Type::compound
             : Type::bytes;
}

std::int32_t KernelEvent::thread_of(Bytes record) const {
  if (pid_ == nullptr || pid_->offset + pid_->size > record.size()) return kNoThread;
  return static_cast<std::int32_t>(pid_->bits(record, kernel_.abi.order));
}

Value KernelEvent::decode_field(const Event& event, const Field& field,
                                std::string& scratch) const {
  const FormatField& stored = format_.fields[field.index];
  const Bytes record = record_of(event);
  const std::endian order = kernel_.abi.order;
  if (stored.offset > record.size()) return {};
  if (field.type == Type::compound) return {Type::compound};
  if (field.type == Type::bytes) return {Type::bytes, 0, as_text(stored.bytes(record, order))};
  if (stored.is_text) return {Type::text, 0, stored.text(record, order)};

  TextBuffer message;
  if (stored.is_number()) {
    const auto text = kernel_.strings().find(stored.bits(record, order));
    return text ? Value{Type::text, 0, *text} : Value{};
  }
  if (const FormatField* address = format_.find("fmt")) {
    write_printk(address->bits(record, order), stored.bytes(record, order), kernel_, message);
  }
  scratch = message.view();
  return {Type::text, 0, scratch};
}

// A kernel stack is as long as its record, whatever its format says.
Bytes KernelEvent::elements_of(const FormatField& field, Bytes record) const {
  if (!is_ftrace("kernel_stack")) return field.bytes(record, kernel_.abi.order);
  const Bytes rest = record.subspan(std::min<std::size_t>(field.offset, record.size()));
  const FormatField* count = format_.find("size");
  if (count == nullptr) return rest;
  return rest.first(std::min<std::uint64_t>(
      rest.size(), count->bits(record, kernel_.abi.order) * field.element_size));
}

void KernelEvent::visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const {
  if (field.type != Type::compound) return EventType::visit_field(event, field, visitor);
  const FormatField& stored = format_.fields[field.index];
  const Bytes bytes = elements_of(stored, record_of(event));
  FormatField element{.size = stored.element_size,
                      .is_signed = stored.is_signed && !stored.is_pointer};
  visitor.begin_array(field.name);
  for (; element.offset + element.size <= bytes.size(); element.offset += element.size) {
    visitor.scalar(
        "", {field.element, static_cast<std::uint64_t>(element.number(bytes, kernel_.abi.order))});
  }
  visitor.end_array();
}

bool KernelEvent::write_body(const Event& event, BodyStyle style, TextBuffer& out) const {
  const Body& body = bodies_[static_cast<int>(style)].get([this, style] {
    return std::make_unique<Body>(compile_body(system_, format_, kernel_, style));
  });
  body(event, out);
  return true;
}

bool KernelEvent::is_folded(const Event& event, BodyStyle style) const {
  return style == BodyStyle::plugins && event.detail != 0;
}

}  // namespace weft::kevent
