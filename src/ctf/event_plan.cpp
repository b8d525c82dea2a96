#include "ctf/event_plan.h"

#include <algorithm>

#include "ctf/values.h"

namespace weft::ctf {
namespace {

using Member = EventBody::Member;

Kind kind_named(std::string_view name) {
  for (const Kind kind : {Kind::begin, Kind::end, Kind::counter}) {
    if (name == name_of(kind)) return kind;
  }
  return Kind::instant;
}

// Finds the first of `names`, which are in order of preference.
const FieldClass* find_preferred(const std::vector<Member>& members,
                                 std::initializer_list<std::string_view> names, bool is_text) {
  for (const std::string_view name : names) {
    for (const Member& member : members) {
      const bool fits =
          is_text ? value_type(*member.type) == Value::Type::text : member.type->is_integer();
      if (fits && member.type->shown_name() == name) return member.type;
    }
  }
  return nullptr;
}

Value::Type element_type(const FieldClass& type) {
  if (type.meaning == FieldClass::Meaning::wrapper && !type.children.empty())
    return element_type(type.children.back());
  return type.kind == FieldClass::Kind::array ? value_type(type.element()) : Value::Type::null;
}

Value read_place(const BodyLayout::Place& place, const BodyLayout::Runs& runs,
                 std::string& scratch) {
  const FieldClass& type = *place.type;
  if (type.is_fixed_number())
    return number_value(type, read_number(runs[place.run] + place.offset, 0, type));
  if (value_type(type) == Value::Type::compound) return {Value::Type::compound};
  return bytes_value(type, BodyLayout::bytes(place, runs), scratch);
}

}  // namespace

EventPlan::EventPlan(const StreamClass& stream, const EventClass& event, const std::string& prefix)
    : stream_(stream),
      event_(event),
      body_(stream, event),
      line_(body_, prefix + (event.name.empty() ? "<unknown>" : event.name)) {
  name = label = event.name.empty() ? "<unknown>" : event.name;
  kind = kind_named(event.weft_kind);
  add_payload();
  add_contexts();
}

void EventPlan::add_payload() {
  std::vector<Member> payload = body_.members(Scope::payload);
  std::erase_if(payload, [](const Member& member) {
    return member.type->meaning == FieldClass::Meaning::hidden;
  });
  const auto* labels = payload.empty() ? nullptr : payload.front().type->mappings.get();
  if (event_.weft_kind == "printf" && labels != nullptr && labels->size() == 1) {
    format_.emplace(labels->front().label);
    arguments_.assign(payload.begin() + 1, payload.end());
    fields.push_back({.name = "msg", .type = Value::Type::text});
    members_.emplace_back();
    return;
  }
  for (const Member& member : payload)
    add_field(member, Field::Role::payload, member.type->shown_name());
}

void EventPlan::add_contexts() {
  std::vector<Member> contexts;
  for (const Scope scope :
       {Scope::specific_context, Scope::common_context, Scope::packet_context}) {
    for (const Member& member : body_.members(scope)) {
      const bool is_marker =
          member.type->kind == FieldClass::Kind::structure && member.type->children.empty();
      if (member.type->shown && !is_marker && member.type->meaning != FieldClass::Meaning::hidden)
        contexts.push_back(member);
    }
  }
  // perf says who wrote an event in its payload.
  std::vector<Member> all = contexts;
  for (const Member& member : body_.members(Scope::payload)) {
    if (member.type->shown_name() == "perf_pid") all.push_back(member);
  }
  const FieldClass* pid = find_preferred(all, {"pid", "vpid", "perf_pid"}, false);
  const FieldClass* comm = find_preferred(all, {"procname"}, true);
  const FieldClass* span_id =
      event_.weft_kind.empty() ? nullptr : find_preferred(contexts, {"span_id"}, false);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const FieldClass* type = all[i].type;
    const Field::Role role = type == pid       ? Field::Role::pid
                             : type == comm    ? Field::Role::comm
                             : type == span_id ? Field::Role::span_id
                                               : Field::Role::context;
    if (i < contexts.size() || role != Field::Role::context)
      add_field(all[i], role, type->shown_name());
  }
}

void EventPlan::add_field(const Member& member, Field::Role role, std::string_view field_name) {
  const FieldClass& type = *member.type;
  Field field{.name = std::string(field_name),
              .type = value_type(type),
              .role = role,
              .hex = type.base == 16 || type.kind == FieldClass::Kind::bit_array,
              .order = type.byte_order(),
              .index = static_cast<std::uint32_t>(fields.size())};
  if (field.type == Value::Type::compound) field.element = element_type(type);
  // An export writes -1 for a process that is not known.
  const bool may_be_null = role == Field::Role::pid && field_name == "pid";
  if (member.place != nullptr && member.place->run == 0 && type.kind == FieldClass::Kind::integer &&
      !type.reversed_bits && std::has_single_bit(type.length) && !may_be_null) {
    field.width = static_cast<std::uint8_t>(type.length / 8);
    field.offset = member.place->offset;
  } else if (member.place != nullptr && member.place->run == 0 && member.place->size) {
    field.offset = member.place->offset;
    field.extent = *member.place->size;
  }
  fields.push_back(std::move(field));
  members_.push_back(member);
}

Value EventPlan::read_member(const Event& event, const Member& member, std::string& scratch) const {
  if (member.place == nullptr) {
    ValueCatcher catcher(scratch);
    body_.decode(event, member, catcher);
    return catcher.value;
  }
  BodyLayout::Runs runs;
  runs[0] = event.data;
  if (member.place->run != 0 || !member.place->size) body_.find_runs(event, runs);
  return read_place(*member.place, runs, scratch);
}

Value EventPlan::format_message(const Event& event, std::string& scratch) const {
  thread_local std::vector<Value> values;
  values.clear();
  BodyLayout::Runs runs;
  if (body_.layout() != nullptr) body_.find_runs(event, runs);
  for (const Member& argument : arguments_) {
    // Text in another encoding would be built in `scratch`; weft writes none.
    if (code_unit_bytes(argument.type->encoding) != 1) break;
    values.push_back(argument.place != nullptr ? read_place(*argument.place, runs, scratch)
                                               : read_member(event, argument, scratch));
  }
  scratch.clear();
  if (format_) format_->append(values, scratch);
  return {Value::Type::text, 0, scratch};
}

Value EventPlan::decode_field(const Event& event, const Field& field, std::string& scratch) const {
  const Member& member = members_[field.index];
  if (member.type == nullptr) return format_message(event, scratch);
  if (field.type == Value::Type::compound || field.type == Value::Type::null) return {field.type};
  const Value value = read_member(event, member, scratch);
  return field.role == Field::Role::pid && value.as_signed() == -1 ? Value{} : value;
}

void EventPlan::visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const {
  if (field.type != Value::Type::compound) return EventType::visit_field(event, field, visitor);
  VisitorFeeder feeder(field.name, visitor);
  body_.decode(event, members_[field.index], feeder);
}

// The text of other tracers' events has always had the bare numbers, and scripts may read it.
bool EventPlan::has_labels(const Field& field) const {
  const FieldClass* type = members_[field.index].type;
  return !event_.weft_kind.empty() && type != nullptr && type->is_integer() && type->mappings;
}

std::string_view EventPlan::label_of(const Field& field, std::uint64_t bits) const {
  const FieldClass& type = *members_[field.index].type;
  for (const Mapping& mapping : *type.mappings) {
    if (contains(mapping.ranges, type.value_of(bits))) return mapping.label;
  }
  return {};
}

bool EventPlan::write_babeltrace(const Event& event, TextBuffer& out) const {
  line_.write(event, out);
  return true;
}

}  // namespace weft::ctf
