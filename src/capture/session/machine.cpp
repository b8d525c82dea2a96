#include "capture/session/machine.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "capture/session/cgroup.h"
#include "ring/counter.h"
#include "ring/rseq_area.h"
#include "ring/segment.h"
#include "ring/time_namespace.h"

namespace weft {

std::string host_name() {
  utsname names{};
  return ::uname(&names) == 0 ? names.nodename : "";
}

std::string boot_id() {
  return std::string(trim(try_read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

std::uint32_t possible_cpu_count() {
  return static_cast<std::uint32_t>(::sysconf(_SC_NPROCESSORS_CONF));
}

std::vector<int> allowed_cpus(pid_t pid) {
  cpu_set_t set[ring::kMostCpus / CPU_SETSIZE] = {};
  std::vector<int> cpus;
  if (::sched_getaffinity(pid, sizeof set, set) != 0) return cpus;
  for (std::uint32_t cpu = 0; cpu < ring::kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof set, set)) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::set<pid_t> list_pids() {
  std::set<pid_t> pids;
  for (const std::string& name : list_directory("/proc")) {
    if (const std::optional<pid_t> pid = whole_number<pid_t>(name)) pids.insert(*pid);
  }
  return pids;
}

std::string read_proc(pid_t pid, std::string_view file) {
  return try_read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

std::uint64_t namespace_of(pid_t pid, std::string_view kind) {
  const std::string path =
      fmt::format("/proc/{}/ns/{}", pid == 0 ? "self" : std::to_string(pid), kind);
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

long status_number(const std::string& status, const std::string& key, int column) {
  const std::size_t line = status.find("\n" + key + ":");
  if (line == std::string::npos) return -1;
  const char* at = status.c_str() + line + key.size() + 2;
  long number = -1;
  for (int index = 0; *at != '\n' && (column < 0 || index <= column); ++index) {
    char* end = nullptr;
    const long next = std::strtol(at, &end, 10);
    if (end == at) break;
    number = next;
    at = end;
  }
  return number;
}

pid_t outer_tid(pid_t pid, pid_t vtid) {
  const auto is_it = [&](pid_t tid) {
    return status_number(read_proc(pid, fmt::format("task/{}/status", tid)), "NSpid") == vtid;
  };
  if (is_it(vtid)) return vtid;
  if (namespace_of(pid, "pid") == namespace_of(0, "pid")) return 0;
  std::vector<pid_t> tids;
  for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid)))
    tids.push_back(whole_number<pid_t>(name).value_or(0));
  // The newest thread is the likeliest.
  std::sort(tids.rbegin(), tids.rend());
  const auto found = std::ranges::find_if(tids, is_it);
  return found != tids.end() ? *found : 0;
}

bool proc_is_ours() {
  char link[16] = {};
  return ::readlink("/proc/self", link, sizeof link - 1) > 0 && link == std::to_string(::getpid());
}

bool has_rseq() {
  return ring::find_rseq_area() != 0;
}

std::uint64_t free_bytes(const std::string& directory) {
  struct statvfs status {};
  if (::statvfs(directory.c_str(), &status) != 0) fail_errno("cannot examine {}", directory);
  // A tmpfs without a limit has no blocks at all.
  return status.f_blocks == 0 ? UINT64_MAX : std::uint64_t{status.f_bavail} * status.f_frsize;
}

std::uint64_t room_in_cgroup() {
  return cgroup_memory_room(try_read_file("/proc/self/cgroup").value_or(""),
                            try_read_file("/proc/self/mountinfo").value_or(""));
}

std::uint64_t available_memory() {
  const long kilobytes =
      status_number(try_read_file("/proc/meminfo").value_or(""), "MemAvailable", 0);
  return std::min(room_in_cgroup(),
                  kilobytes < 0 ? UINT64_MAX : static_cast<std::uint64_t>(kilobytes) * 1024);
}

std::uint64_t read_machine_clock(std::int32_t clock) {
  static const std::uint64_t monotonic = ring::namespace_offset(CLOCK_MONOTONIC);
  static const std::uint64_t boot = ring::namespace_offset(CLOCK_BOOTTIME);
  const bool is_monotonic = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW;
  return ring::read_clock(clock) - (is_monotonic ? monotonic : clock == CLOCK_BOOTTIME ? boot : 0);
}

std::int64_t monotonic_ns() {
  return static_cast<std::int64_t>(read_machine_clock(CLOCK_MONOTONIC));
}

std::uint64_t random_token() {
  return random_bits<std::uint64_t>() << 1 | std::uint64_t{1} << 63;
}

}  // namespace weft
