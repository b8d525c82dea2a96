#include "kevent/call_tracker.h"

#include <algorithm>
#include <utility>

namespace weft::kevent {
namespace {

using Call = KernelEvent::Call;

constexpr std::size_t kMostCallers = 1024;

Call call_of(const Event& event) {
  return event.type->kind == Kind::lost ? Call::none
                                        : static_cast<const KernelEvent*>(event.type)->call();
}

}  // namespace

bool CallTracker::Fields::find(const Event& event, std::initializer_list<std::string_view> names) {
  if (std::exchange(type, event.type) != event.type) {
    const Format& format = static_cast<const KernelEvent*>(type)->format();
    std::transform(names.begin(), names.end(), field,
                   [&](std::string_view name) { return format.find(name); });
  }
  return std::count(field, field + names.size(), nullptr) == 0;
}

bool CallTracker::waits_for_next(const Event& event) {
  return call_of(event) == Call::graph_entry;
}

void CallTracker::annotate(std::span<Event> events) {
  for (std::size_t i = 0; i < events.size(); ++i) {
    const Call call = call_of(events[i]);
    if (call == Call::function) events[i].detail = indent(events[i]);
    if (call == Call::graph_exit && i > 0 && waits_for_next(events[i - 1]))
      fold(events[i - 1], events[i]);
  }
}

// As in trace-cmd, the level is the caller's place in a list of recent names, which never shrinks.
std::uint64_t CallTracker::indent(const Event& call) {
  if (!function_.find(call, {"ip", "parent_ip"})) return 0;
  const auto name_in = [&](int field) {
    return kernel_.symbols().name_at(
        function_.field[field]->bits(record_of(call), kernel_.abi.order));
  };
  const auto remember = [&](std::size_t level, std::string_view name) {
    if (name.empty() || level >= kMostCallers) return;
    if (level == callers_.size()) callers_.emplace_back();
    callers_[level] = name;
  };
  const std::string_view parent = name_in(1);
  if (parent.empty()) return 0;
  std::size_t level = std::find(callers_.begin(), callers_.end(), parent) - callers_.begin();
  if (level == callers_.size()) remember(level = 0, parent);
  remember(level + 1, name_in(0));
  return level;
}

void CallTracker::fold(Event& entry, Event& exit) {
  if (!entry_.find(entry, {"func", "depth"}) || !exit_.find(exit, {"func", "calltime", "rettime"}))
    return;
  const auto of_exit = [&](int field) {
    return exit_.field[field]->bits(record_of(exit), kernel_.abi.order);
  };
  if (entry.tid != exit.tid ||
      entry_.field[0]->bits(record_of(entry), kernel_.abi.order) != of_exit(0))
    return;
  entry.detail = 1 + of_exit(2) - of_exit(1);
  exit.detail = entry.detail != 0;
}

}  // namespace weft::kevent
