#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Facts about the machine that weft runs on.
namespace weft {

std::string host_name();
std::string boot_id();  // empty without /proc
std::uint32_t possible_cpu_count();

// The CPUs that a process may run on; 0 is this one.
std::vector<int> allowed_cpus(pid_t pid);

std::set<pid_t> list_pids();
// A file of /proc/PID; empty if it cannot be read.
std::string read_proc(pid_t pid, std::string_view file);
// The inode of a process's namespace, such as "pid", or 0 if it cannot be read; 0 is this process.
std::uint64_t namespace_of(pid_t pid, std::string_view kind);

// The last number of a line of /proc/.../status, or the one at `column`; -1 if there is none.
long status_number(const std::string& status, const std::string& key, int column = -1);

// The id here of a process's thread that its own pid namespace calls `vtid`; 0 if it has none.
pid_t outer_tid(pid_t pid, pid_t vtid);

// Whether /proc numbers processes as this one does.
bool proc_is_ours();
bool has_rseq();
std::uint64_t free_bytes(const std::string& directory);
// What this process can allocate before it meets a memory limit; UINT64_MAX if it has none.
std::uint64_t room_in_cgroup();
// What the machine has available, or that if it is less.
std::uint64_t available_memory();
// As ring::read_clock, but as the kernel reads it, whatever time namespace weft is in.
std::uint64_t read_machine_clock(std::int32_t clock);
std::int64_t monotonic_ns();

// Even and not zero.
std::uint64_t random_token();

}  // namespace weft
