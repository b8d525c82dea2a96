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
    add_field("period", Value::Type::unsigned_integer);
    add_field("ip", Value::Type::pointer);
    if (attr.sample.address != 0) add_field("addr", Value::Type::pointer);
  }
  add_field(find_field("stack") == nullptr ? "stack" : "perf_stack", Value::Type::text);
  stacks_ = &stacks;
}

PerfType::PerfType(OwnType own, std::endian order) : order_(order) {
  constexpr std::array kNames = {"perf:switch_in", "perf:switch_out", "perf:exit"};
  name = label = kNames.at(static_cast<std::size_t>(own));
  if (own == OwnType::switch_out) add_field("preempted", Value::Type::boolean);
}

void PerfType::add_field(const char* field_name, Value::Type type) {
  fields.push_back(
      {.name = field_name, .type = type, .index = static_cast<std::uint32_t>(fields.size())});
}

std::uint64_t PerfType::address_of(const Event& sample) const {
  return sample.data != nullptr ? load<std::uint64_t>(sample.data + attr_->sample.address, order_)
                                : 0;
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
  const auto [ip, period] = stacks_->fields_of(event);
  if (field.index == 0) return period != 0 ? Value{field.type, period} : Value{};
  return {field.type, field.index == 1 ? ip : address_of(event)};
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
    const auto [ip, period] = stacks_->fields_of(event);
    char* at = out.reserve(4 * kNumberRoom);
    if (period != 0) at = put_text(put_unsigned(put_text(at, "period="), period), " ");
    at = put_hex(put_text(at, "ip=0x"), ip);
    // perf asks for an address even where there is none.
    if (event.data != nullptr) at = put_hex(put_text(at, " addr=0x"), address_of(event));
    out.commit(put_text(at, " "));
  }
  out.append("stack=");
  stacks_->append_escaped_text(event, out);
  return true;
}

}  // namespace weft::perf
