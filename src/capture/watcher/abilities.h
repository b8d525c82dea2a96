#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft {

// What this kernel, and any seccomp filter that weft runs under, let the watcher do. A filter may
// kill for a call, so under one each is first tried in a child.
struct Abilities {
  // Why threads cannot be watched at all.
  std::optional<std::string> no_watching;
  // Why they must not sample themselves.
  std::optional<std::string> no_timers;
  bool may_read_memory = true;
  bool may_try_perf = true;
  bool may_choose_cpu = true;
  std::uint32_t filters = 0;
};

Abilities find_abilities();

}  // namespace weft
