#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

// Facts about the machine that weft runs on.
namespace weft {

std::string host_name();
std::string boot_id();  // empty without /proc
std::uint32_t possible_cpu_count();

// The CPUs that a process may run on; 0 is this one.
std::vector<int> allowed_cpus(pid_t pid);

// The inode of a process's pid namespace, or 0 if it cannot be read; 0 is this process.
std::uint64_t pid_namespace_of(pid_t pid);

// The last number of a line of /proc/.../status, or the one at `column`; -1 if there is none.
long status_number(const std::string& status, const std::string& key, int column = -1);

// Whether /proc numbers processes as this one does.
bool proc_is_ours();
bool has_rseq();
std::uint64_t free_bytes(const std::string& directory);
// What this process can allocate before it meets a memory limit; UINT64_MAX if it has none.
std::uint64_t room_in_cgroup();
// What the machine has available, or that if it is less.
std::uint64_t available_memory();
std::int64_t monotonic_ns();

// Even and not zero.
std::uint64_t random_token();

}  // namespace weft
