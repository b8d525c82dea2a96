#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

// How much more a process can allocate before it meets a memory limit of its cgroup, or of an
// ancestor; UINT64_MAX if there is none. Takes the texts of /proc/PID/cgroup and mountinfo.
std::uint64_t cgroup_memory_room(std::string_view groups, std::string_view mounts);

}  // namespace weft
