#include "output/perfetto/ftrace_payload.h"

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "event/trace.h"
#include "model/kernel_rules.h"
#include "output/field_list.h"

namespace weft::perfetto {
namespace {

struct Native {
  std::string_view name;
  std::uint32_t message;
  std::string_view fields;  // in the order of their numbers, from 1
};

constexpr std::string_view kWakeupFields = "comm pid prio success target_cpu";
constexpr Native kNatives[] = {
    {"sched_waking", FtraceEvent::sched_waking, kWakeupFields},
    {"sched_wakeup", FtraceEvent::sched_wakeup, kWakeupFields},
    {"sched_wakeup_new", FtraceEvent::sched_wakeup_new, kWakeupFields},
    {"sched_process_free", FtraceEvent::sched_process_free, "comm pid prio"},
    {"task_newtask", FtraceEvent::task_newtask, "pid comm clone_flags oom_score_adj"},
    {"task_rename", FtraceEvent::task_rename, "pid oldcomm newcomm oom_score_adj"},
    {"irq_handler_entry", FtraceEvent::irq_handler_entry, "irq name"},
    {"irq_handler_exit", FtraceEvent::irq_handler_exit, "irq ret"},
    {"softirq_entry", FtraceEvent::softirq_entry, "vec"},
    {"softirq_exit", FtraceEvent::softirq_exit, "vec"},
    {"irq_softirq_entry", FtraceEvent::softirq_entry, "vec"},
    {"irq_softirq_exit", FtraceEvent::softirq_exit, "vec"},
    {"cpu_frequency", FtraceEvent::cpu_frequency, "state cpu_id"},
    {"cpu_idle", FtraceEvent::cpu_idle, "state cpu_id"},
    {"power_cpu_frequency", FtraceEvent::cpu_frequency, "state cpu_id"},
    {"power_cpu_idle", FtraceEvent::cpu_idle, "state cpu_id"},
    {"sys_enter", FtraceEvent::sys_enter, "id args"},
    {"sys_exit", FtraceEvent::sys_exit, "id ret"},
};

bool is_integer(Value::Type type) {
  return type == Value::Type::signed_integer || type == Value::Type::unsigned_integer ||
         type == Value::Type::pointer || type == Value::Type::boolean;
}

bool fits(const Field& field) {
  if (field.name == "args") return is_integer(field.element);
  const bool is_text = field.name.ends_with("comm") || field.name == "name";
  return is_text ? field.type == Value::Type::text : is_integer(field.type);
}

}  // namespace

// LTTng, which says tid where ftrace says pid, records priorities 100 lower.
FtracePayload::FtracePayload(const EventType& type) {
  std::string valid;
  name_ = valid_utf8(std::string_view(type.name).substr(type.name.find(':') + 1), valid);
  for (const Field& field : type.fields) {
    if (field.role != Field::Role::payload) continue;
    const bool is_code = field.name == "ip" || field.name == "parent_ip" || field.name == "func";
    generic_steps_.push_back(
        {&field, std::string(valid_utf8(field.name, valid)), is_code && is_integer(field.type)});
  }
  const auto* native = std::find_if(std::begin(kNatives), std::end(kNatives),
                                    [&](const Native& known) { return known.name == name_; });
  if (native == std::end(kNatives)) return;
  const auto payload_field = [&](std::string_view name) {
    const Field* field = type.find_field(name);
    return field != nullptr && field->role == Field::Role::payload ? field : nullptr;
  };
  std::uint32_t number = 0;
  for (const std::string_view name : split(native->fields, ' ')) {
    ++number;
    const Field* field = payload_field(name);
    if (field == nullptr && name == "pid") field = payload_field("tid");
    if (field == nullptr && name == "success") continue;  // gone since Linux 5.14
    if (field == nullptr || !fits(*field)) return;
    steps_.push_back({field, number, name == "prio" ? priority_offset(type) : 0});
  }
  message_ = native->message;
}

void FtracePayload::write(const Event& event, Message& ftrace_event) {
  if (message_ == FtraceEvent::generic) return write_generic(event, ftrace_event);
  Message payload(ftrace_event, message_);
  for (const Step& step : steps_) {
    if (step.field->type == Value::Type::compound) {
      for_each_element(event, *step.field,
                       [&](const Value& value) { payload.add_integer(step.number, value.bits); });
      continue;
    }
    const Value value = event.type->read(event, *step.field, scratch_);
    if (step.field->type == Value::Type::text) {
      payload.add_text(step.number, value.text);
    } else {
      payload.add_integer(step.number, value.bits + step.offset);
    }
  }
}

void FtracePayload::write_generic(const Event& event, Message& ftrace_event) {
  Message payload(ftrace_event, FtraceEvent::generic);
  payload.add_bytes(GenericEvent::event_name, name_);
  for (const GenericStep& step : generic_steps_) {
    const Field& field = *step.field;
    Message entry(payload, GenericEvent::field);
    entry.add_bytes(GenericField::name, step.name);
    const Value value = event.type->read(event, field, scratch_);
    const std::string_view symbol =
        step.is_code_address ? event.stream().trace->symbol_at(value.bits) : std::string_view();
    if (!symbol.empty()) {
      entry.add_text(GenericField::str_value, symbol);
    } else if (value.type == Value::Type::signed_integer) {
      entry.add_integer(GenericField::int_value, value.as_signed());
    } else if (is_integer(value.type)) {
      entry.add_integer(GenericField::uint_value, value.bits);
    } else if (value.type == Value::Type::text) {
      entry.add_text(GenericField::str_value, value.text);
    } else {
      text_.clear();
      if (value.type == Value::Type::compound) {
        append_compound(text_, event, field, Notation::json);
      } else {
        append_value(text_, value, Notation::text);
      }
      entry.add_text(GenericField::str_value, text_.view());
    }
  }
}

}  // namespace weft::perfetto
