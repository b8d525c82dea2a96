#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ftrace/settings.h"

// Which of the kernel's events a user means. An event's name is "system:event".
namespace weft::ftrace {

// Sorted.
std::vector<std::string> available_events();

// "events/sched/sched_switch/FILE"
std::string event_file(std::string_view event, std::string_view file);
std::string_view system_of(std::string_view event);

struct EventSelection {
  struct Match {
    EventRequest request;
    std::vector<std::string> events;
  };

  std::vector<Match> matches;
  std::vector<std::string> enabled;  // sorted
};

// A pattern that matches nothing is an Error that suggests the nearest name, unless it is optional
// or `ignore_missing` is set.
EventSelection select_events(std::span<const EventRequest> requests,
                             std::span<const std::string> available, bool ignore_missing);

// "Did you mean NAME? ", or nothing.
std::string suggestion(std::string_view typed, std::span<const std::string> candidates);

}  // namespace weft::ftrace
