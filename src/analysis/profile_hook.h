#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "timeline/timeline.h"

namespace weft {

// A user's own pair of events, which belong together if two of their fields are equal.
struct Hook {
  struct Side {
    std::string system;  // empty for any
    std::string event;
    std::string field;

    bool selects(std::string_view event_name) const;
    std::string name() const { return system.empty() ? event : system + ':' + event; }
  };

  std::string text;  // as it was typed
  Side start;
  Side end;
  std::string task_field;  // of the start; empty if the pair is its author's
  bool pinned = false;     // both events happen on one CPU
  bool global = false;     // any task may end it
  bool stacks = false;
};

// Takes trace-cmd's [system:]event,field[,pid]/[system:]event,field[,flags]. Throws a UsageError.
Hook parse_hook(std::string_view text);

// Throws a UsageError unless both events are among `types`, with their fields.
void check_hook(const Hook& hook, const std::vector<const EventType*>& types);

std::vector<const EventType*> types_of(const Timeline& timeline);

}  // namespace weft
