#include "ftrace/events.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "ftrace/instance.h"

namespace weft::ftrace {
namespace {

std::string_view short_name_of(std::string_view event) {
  return event.substr(event.find(':') + 1);
}

bool part_matches(std::string_view glob, std::string_view part) {
  if (glob.find_first_of("*?[") == glob.npos) return glob.empty() || glob == part;
  return ::fnmatch(std::string(glob).c_str(), std::string(part).c_str(), 0) == 0;
}

bool matches(std::string_view pattern, std::string_view event) {
  if (pattern == "all") return true;
  const std::size_t colon = pattern.find_first_of(":/");
  if (colon == pattern.npos) {
    return !pattern.empty() &&
           (part_matches(pattern, system_of(event)) || part_matches(pattern, short_name_of(event)));
  }
  return part_matches(pattern.substr(0, colon), system_of(event)) &&
         part_matches(pattern.substr(colon + 1), short_name_of(event));
}

[[noreturn]] void refuse(const std::string& pattern, std::span<const std::string> available) {
  std::set<std::string> names;
  for (const std::string& event : available) {
    names.insert({event, std::string(system_of(event)), std::string(short_name_of(event))});
  }
  fail("this kernel has no event \"{}\"\n{}`weft list` shows its events, and -i ignores this one.",
       pattern, suggestion(pattern, std::vector(names.begin(), names.end())));
}

}  // namespace

std::vector<std::string> available_events() {
  std::vector<std::string> events = Instance().words("available_events");
  std::sort(events.begin(), events.end());
  return events;
}

std::string event_file(std::string_view event, std::string_view file) {
  return fmt::format("events/{}/{}/{}", system_of(event), short_name_of(event), file);
}

std::string_view system_of(std::string_view event) {
  return event.substr(0, event.find(':'));
}

EventSelection select_events(std::span<const EventRequest> requests,
                             std::span<const std::string> available, bool ignore_missing) {
  EventSelection selection;
  std::set<std::string> enabled;
  for (const EventRequest& request : requests) {
    EventSelection::Match match{request};
    for (const std::string& event : available) {
      if (!matches(request.pattern, event)) continue;
      match.events.push_back(event);
      if (request.excluded) {
        enabled.erase(event);
      } else {
        enabled.insert(event);
      }
    }
    if (!match.events.empty()) {
      selection.matches.push_back(std::move(match));
    } else if (!request.optional && !ignore_missing) {
      refuse(request.pattern, available);
    }
  }
  selection.enabled.assign(enabled.begin(), enabled.end());
  return selection;
}

std::string suggestion(std::string_view typed, std::span<const std::string> candidates) {
  const auto nearest = nearest_name(typed, candidates);
  return nearest ? fmt::format("Did you mean {}? ", *nearest) : "";
}

}  // namespace weft::ftrace
