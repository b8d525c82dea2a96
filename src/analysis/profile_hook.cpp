#include "analysis/profile_hook.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "kevent/hook.h"

namespace weft {
namespace {

std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  const auto nearest = nearest_name(typed, names);
  return nearest ? fmt::format("\nDid you mean {}?", *nearest) : "";
}

void check_field(const Hook& hook, const Hook::Side& side, const std::string& field,
                 const std::vector<const EventType*>& types) {
  std::vector<std::string> events;
  std::vector<std::string> fields;
  bool found = false;
  for (const EventType* type : types) {
    events.push_back(side.system.empty() ? type->name.substr(type->name.find(':') + 1)
                                         : type->name);
    if (!side.selects(type->name)) continue;
    found = true;
    for (const Field& known : type->fields) {
      if (known.type != Value::Type::compound) fields.push_back(known.name);
    }
  }
  if (!found) {
    fail_usage("the hook {}: there is no event {}{}", hook.text, side.name(),
               suggestion(side.name(), events));
  }
  if (!field.empty() && std::find(fields.begin(), fields.end(), field) == fields.end()) {
    fail_usage("the hook {}: {} has no number or text \"{}\"{}", hook.text, side.name(), field,
               suggestion(field, fields));
  }
}

}  // namespace

bool Hook::Side::selects(std::string_view event_name) const {
  const std::size_t colon = event_name.find(':');
  if (colon == std::string_view::npos) return event_name == event;
  return event_name.substr(colon + 1) == event &&
         (system.empty() || event_name.substr(0, colon) == system);
}

Hook parse_hook(std::string_view text) {
  // With no field at all, the events pair by their thread alone.
  const bool has_fields = text.find(',') != std::string_view::npos;
  std::string full(text);
  if (!has_fields) full.insert(std::min(text.find('/'), text.size()), ",").append(",");
  const std::optional<kevent::HookText> parts = kevent::split_hook(full);
  const auto is_whole = [has_fields](const kevent::HookSide& side) {
    return !side.event.empty() && side.field.empty() != has_fields;
  };
  const auto has_few_parts = [](std::string_view side) { return split(side, ',').size() <= 3; };
  if (!parts || !is_whole(parts->start) || !is_whole(parts->end) ||
      !std::ranges::all_of(split(text, '/'), has_few_parts)) {
    fail_usage(
        "\"{}\" is not a hook\nExpected [SYSTEM:]START,FIELD[,PID]/[SYSTEM:]END,FIELD[,FLAGS], as "
        "in job:queued,id/job:done,id,g\nor START/END, for two events of one thread.",
        text);
  }
  const auto side = [](const kevent::HookSide& typed) {
    return Hook::Side{std::string(typed.system), std::string(typed.event),
                      std::string(typed.field)};
  };
  Hook hook{std::string(text), side(parts->start), side(parts->end),
            std::string(parts->start.extra)};
  for (const char typed : parts->end.extra) {
    const int flag = std::tolower(static_cast<unsigned char>(typed));
    if (flag != 'p' && flag != 'g' && flag != 's') {
      fail_usage(
          "the hook {}: \"{}\" is not a flag\nThere are p (pinned), g (global) and s (stacks).",
          text, typed);
    }
    (flag == 'p' ? hook.pinned : flag == 'g' ? hook.global : hook.stacks) = true;
  }
  return hook;
}

void check_hook(const Hook& hook, const std::vector<const EventType*>& types) {
  check_field(hook, hook.start, hook.start.field, types);
  if (!hook.task_field.empty()) check_field(hook, hook.start, hook.task_field, types);
  check_field(hook, hook.end, hook.end.field, types);
}

std::vector<const EventType*> types_of(const Timeline& timeline) {
  std::vector<const EventType*> types;
  for (const Part& part : timeline.parts) {
    types.insert(types.end(), part.trace->types().begin(), part.trace->types().end());
  }
  return types;
}

}  // namespace weft
