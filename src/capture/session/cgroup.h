#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct Cgroup {
  std::string directory;
  bool is_version2;
};

// A process's cgroup for a controller, and its ancestors, as far as they are mounted. Takes the
// texts of /proc/PID/cgroup and mountinfo.
std::vector<Cgroup> cgroups_above(std::string_view controller, std::string_view groups,
                                  std::string_view mounts);

// How much more a process can allocate before it meets a memory limit of its cgroup, or of an
// ancestor; UINT64_MAX if there is none.
std::uint64_t cgroup_memory_room(std::string_view groups, std::string_view mounts);

}  // namespace weft
