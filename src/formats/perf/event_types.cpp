#include "formats/perf/event_types.h"

#include <array>

#include "base/escape.h"

namespace weft::perf {

PerfType::PerfType(const Attr& attr, const kevent::TypeTable& formats, const NamedStacks& stacks)
    : order_(formats.kernel().abi.order), attr_(&attr) {
  name = attr.name;
  label = escaped(name);
  if (attr.is_tracepoint()) {
    std::array<std::uint8_t, 2> id{};
    store(id.data(), static_cast<std::uint16_t>(attr.config), order_);
    tracepoint_ = &formats.type_of(id);
    fields = tracepoint_->fields;
    if (!tracepoint_->is_opaque) {
      name = tracepoint_->name;
      label = escaped(tracepoint_->label);
    }
    if (!attr.has_stacks()) return;
  } else {
    add_field("period", Value::Type::unsigned_integer, attr.sample.period);
    add_field("ip", Value::Type::pointer, attr.sample.ip);
    if (attr.sample.address != 0) add_field("addr", Value::Type::pointer, attr.sample.address);
  }
  add_field(find_field("stack") == nullptr ? "stack" : "perf_stack", Value::Type::text);
  stacks_ = &stacks;
}

PerfType::PerfType(OwnType own, std::endian order) : order_(order) {
  constexpr std::array kNames = {"perf:switch_in", "perf:switch_out", "perf:exit"};
  name = label = kNames.at(static_cast<std::size_t>(own));
  if (own == OwnType::switch_out) add_field("preempted", Value::Type::boolean);
}

void PerfType::add_field(const char* field_name, Value::Type type, std::uint32_t offset) {
  fields.push_back({.name = field_name,
                    .type = type,
                    .width = static_cast<std::uint8_t>(offset != 0 ? 8 : 0),
                    .order = order_,
                    .offset = offset,
                    .index = static_cast<std::uint32_t>(fields.size())});
}

Event PerfType::as_tracepoint(Event event) const {
  event.type = tracepoint_;
  event.detail = 0;
  return event;
}

Value PerfType::decode_field(const Event& event, const Field& field, std::string& scratch) const {
  if (is_stack(field)) {
    stacks_->set_text(event, scratch);
    return {Value::Type::text, 0, scratch};
  }
  if (tracepoint_ != nullptr) return tracepoint_->read(as_tracepoint(event), field, scratch);
  if (attr_ == nullptr) {
    const std::uint16_t misc = Record{{event.data, event.size}, order_}.misc();
    return {Value::Type::boolean, (misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0 ? 1U : 0U};
  }
  return field.index == 0 && attr_->period != 0 ? Value{field.type, attr_->period} : Value{};
}

void PerfType::visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const {
  if (tracepoint_ == nullptr || is_stack(field))
    return EventType::visit_field(event, field, visitor);
  tracepoint_->visit_field(as_tracepoint(event), field, visitor);
}

bool PerfType::write_body(const Event& event, BodyStyle style, TextBuffer& out) const {
  if (attr_ == nullptr) return false;
  if (tracepoint_ != nullptr) {
    const std::size_t begin = out.size();
    tracepoint_->write_body(as_tracepoint(event), style, out);
    if (stacks_ == nullptr) return true;
    if (out.size() != begin && out.view().back() == '\n') out.truncate(out.size() - 1);
    out.append(' ');
  } else {
    std::string unused;
    for (const Field& field : std::span(fields).first(fields.size() - 1)) {
      const Value value = read(event, field, unused);
      // perf asks for `addr` even where there is none.
      if (value.bits == 0) continue;
      out.append(field.name);
      out.append(value.type == Value::Type::pointer ? std::string_view("=0x") : "=");
      value.type == Value::Type::pointer ? out.append_hex(value.bits)
                                         : out.append_unsigned(value.bits);
      out.append(' ');
    }
  }
  out.append("stack=");
  stacks_->append_escaped_text(event, out);
  return true;
}

}  // namespace weft::perf
