#include "ftrace/probes.h"

#include <algorithm>

#include "base/error.h"
#include "ftrace/events.h"

namespace weft::ftrace {

void define_probes(Changes& changes, const Settings& settings) {
  const Instance top;
  for (const char* function : {"throttle_cfs_rq", "unthrottle_cfs_rq"}) {
    const std::string event = fmt::format("{}:{}", kProbeSystem, function);
    const auto asks_for_it = [&](const BufferSettings& buffer) {
      return std::ranges::count(buffer.events, event, &EventRequest::pattern) != 0;
    };
    if (std::ranges::none_of(settings.buffers, asks_for_it) || !top.has("kprobe_events")) continue;
    const std::string name = fmt::format("{}/{}", kProbeSystem, function);
    changes.remove_probe_on_undo("kprobe_events", name);
    if (top.has(event_file(event, "enable"))) continue;
    try {
      top.append("kprobe_events", fmt::format("p:{} {} cfs_rq=$arg1\n", name, function));
    } catch (const SystemError&) {
      // The kernel is locked down, or has no such function.
    }
  }
}

}  // namespace weft::ftrace
