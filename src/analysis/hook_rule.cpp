#include "analysis/hook_rule.h"

#include "event/suspect.h"

namespace weft {

HookRule::HookRule(const Hook& hook, const EventType& type)
    : hook_(&hook),
      start_(type.find_field(hook.start.field)),
      task_(type.find_field(hook.task_field)),
      end_(type.find_field(hook.end.field)),
      starts_(hook.start.selects(type.name) && (start_ != nullptr || hook.start.field.empty()) &&
              (task_ != nullptr || hook.task_field.empty())),
      ends_(hook.end.selects(type.name) && (end_ != nullptr || hook.end.field.empty())) {}

std::optional<std::int32_t> HookRule::named_thread(const Event& event) const {
  if (!starts_ || task_ == nullptr) return std::nullopt;
  std::string scratch;
  return static_cast<std::int32_t>(event.type->read(event, *task_, scratch).bits);
}

std::optional<HookKey> HookRule::key_of(const Event& event, const Field* field,
                                        std::uint32_t task) const {
  std::string scratch;
  const Value value = field != nullptr ? event.type->read(event, *field, scratch)
                                       : Value{Value::Type::unsigned_integer};
  if (value.type == Value::Type::null || value.type == Value::Type::compound) return std::nullopt;
  const bool is_text = value.type == Value::Type::text || value.type == Value::Type::bytes;
  return HookKey{is_text ? std::hash<std::string_view>()(value.text) : value.bits,
                 hook_->global ? 0 : task, hook_->pinned ? event.stream().cpu : kNoCpu};
}

bool may_break_pairs(const Hook& hook, const Loss& loss) {
  return hook.global || !hook.task_field.empty() || !is_of_a_process(loss);
}

}  // namespace weft
