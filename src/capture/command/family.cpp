#include "capture/command/family.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "capture/segment/door.h"
#include "capture/session/machine.h"
#include "ring/counter.h"
#include "ring/segment.h"

namespace weft {
namespace {

using Process = Family::Process;

std::optional<Process> find_process(pid_t pid) {
  const std::string stat = read_proc(pid, "stat");
  const std::size_t name = stat.find('(') + 1;
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> words = split(std::string_view(stat).substr(name_end), ' ');
  if (words.size() < 22) return std::nullopt;
  // Numbered as in proc(5).
  const auto field = [&](int number) {
    return std::strtoull(words[number - 2].data(), nullptr, 10);
  };
  return Process{.pid = pid,
                 .parent = static_cast<pid_t>(field(4)),
                 .group = static_cast<pid_t>(field(5)),
                 .started = field(22),
                 .is_marked = (field(9) & ring::kLaunchedFlag) != 0,
                 .has_ended = (words[1] == "Z" || words[1] == "X") && field(20) <= 1,
                 .comm = stat.substr(name, name_end - name)};
}

std::optional<std::string> segment_in_environment(pid_t pid) {
  const std::string environment = read_proc(pid, "environ");
  const std::string start = fmt::format("{}=", ring::kSegmentVariable);
  for (const std::string_view variable : split(environment, '\0')) {
    if (variable.starts_with(start)) return std::string(variable.substr(start.size()));
  }
  return std::nullopt;
}

// False too if weft may not look.
bool has_other_namespace(pid_t pid, std::string_view kind) {
  return namespace_of(pid, kind) != namespace_of(0, kind) &&
         path_exists(fmt::format("/proc/{}/root/", pid));
}

bool has_mark() {
  return ::prctl(PR_MCE_KILL_GET, 0, 0, 0, 0) != PR_MCE_KILL_DEFAULT;
}

}  // namespace

void mark_as_launched() {
  if (has_mark()) return;
  const bool is_early = try_read_file("/proc/sys/vm/memory_failure_early_kill") == "1\n";
  ::prctl(PR_MCE_KILL, PR_MCE_KILL_SET, is_early ? PR_MCE_KILL_EARLY : PR_MCE_KILL_LATE, 0, 0);
}

Family::Family(pid_t command, std::string segment, bool takes_lttng)
    : segment_(std::move(segment)),
      takes_lttng_(takes_lttng),
      command_(command != 0 && proc_is_ours() ? find_process(command) : std::nullopt),
      inherits_mark_(has_mark()),
      listed_(command_ ? list_pids() : std::set<pid_t>()),
      candidates_{command} {}

Family::Kinship Family::kinship_of(pid_t pid) const {
  std::optional<Process> process = proc_is_ours() ? find_process(pid) : std::nullopt;
  if (!process) return Kinship::unknown;
  const bool is_helper = process->parent == ::getpid() && (!command_ || pid != command_->pid);
  // As pid 1, weft is the parent of orphans too.
  if (is_helper && ::getpid() != 1) return Kinship::stranger;
  if (read_proc(pid, "maps").find(last_component(segment_)) != std::string::npos)
    return Kinship::member;
  // Its ancestors are looked at in turn, so the nearest recorder among them has it.
  while (command_ && process->started >= command_->started && process->pid != ::getpid()) {
    if (process->pid == command_->pid && process->started == command_->started)
      return Kinship::member;
    if (const std::optional<std::string> segment = segment_in_environment(process->pid))
      return segment == segment_ ? Kinship::member : Kinship::stranger;
    std::optional<Process> parent = find_process(process->parent);
    if (!parent || parent->started < command_->started) return kinship_of_orphan(*process, parent);
    process = std::move(parent);
  }
  return Kinship::stranger;
}

// A mark that it cannot have from its parent comes from some recorder.
Family::Kinship Family::kinship_of_orphan(const Process& orphan,
                                          const std::optional<Process>& parent) const {
  if (!orphan.is_marked || (parent && parent->is_marked)) return Kinship::stranger;
  if (inherits_mark_ || has_other_namespace(orphan.pid, "mnt")) return Kinship::unknown;
  const bool can_be_no_others = is_only_recorder() && orphan.started > rival_until_;
  return can_be_no_others || orphan.group == ::getpid() ? Kinship::member : Kinship::unknown;
}

bool Family::is_only_recorder() const {
  const std::vector<std::string> names = list_directory(ring::kSharedDirectory);
  const bool is_only = std::ranges::none_of(names, [this](const std::string& name) {
    const std::string path = fmt::format("{}/{}", ring::kSharedDirectory, name);
    return name.ends_with(ring::kDoorSuffix) && !path.starts_with(segment_) && is_open_door(path);
  });
  // The other's command may go on until the next look.
  const std::uint64_t until = ring::read_clock(CLOCK_BOOTTIME) + kLookInterval;
  if (!is_only) rival_until_ = until / (kSecond / ::sysconf(_SC_CLK_TCK));
  return is_only;
}

std::vector<Process> Family::candidates() {
  if (!command_) return {};
  const std::lock_guard lock(mutex_);
  // A member may fork and end between the listing and the look at it.
  for (int round = 0; round < 4; ++round) {
    const std::string load = try_read_file("/proc/loadavg").value_or("");
    const std::string last_pid = load.substr(load.rfind(' ') + 1);
    const bool is_new = std::exchange(last_pid_, last_pid) != last_pid || last_pid.empty();
    if (is_new) {
      std::set<pid_t> listed = list_pids();
      std::ranges::set_difference(listed, listed_, std::inserter(candidates_, candidates_.end()));
      listed_ = std::move(listed);
    }
    std::vector<Process> alive;
    std::erase_if(candidates_, [&](pid_t pid) {
      const std::optional<Process> process = find_process(pid);
      if (!process || process->has_ended || process->started < command_->started ||
          (!process->is_marked && !inherits_mark_ && pid != command_->pid)) {
        return true;
      }
      alive.push_back(*process);
      return false;
    });
    if (!alive.empty() || (round != 0 && !is_new)) return alive;
  }
  return {};
}

std::vector<Process> Family::members() {
  std::vector<Process> found = candidates();
  std::erase_if(found, [this](const Process& process) {
    const Kinship kinship = kinship_of(process.pid);
    if (kinship != Kinship::unknown) return kinship == Kinship::stranger;
    // An orphan of one of several recorders is missing from each, for all that they know.
    return !path_exists(fmt::format("/proc/{}/root/", process.pid)) ||
           has_other_namespace(process.pid, "mnt");
  });
  return found;
}

std::vector<Process> Family::newly_cut_off() {
  if (command_) is_only_recorder();
  std::vector<Process> found = candidates();
  std::erase_if(found, [this](const Process& process) {
    const pid_t pid = process.pid;
    if (cut_off_.contains(pid) || !has_other_namespace(pid, "net") ||
        path_exists(fmt::format("/proc/{}/root{}", pid, segment_))) {
      return true;
    }
    const std::string maps = read_proc(pid, "maps");
    const auto has = [&](std::string_view text) { return maps.find(text) != std::string::npos; };
    return !(has("/libweft.so") || has("/weft-")) || has(ring::kSegmentPrefix) ||
           kinship_of(pid) != Kinship::member || !cut_off_.insert(pid).second;
  });
  return found;
}

// Every version of the library, static or not, maps a page on which it waits for a daemon. Mappings
// are costly to list, so an older process is asked less often.
std::vector<Process> Family::newly_with_real_lttng() {
  if (!takes_lttng_) return {};
  std::vector<Process> found = candidates();
  const std::map<pid_t, unsigned> earlier = std::exchange(looks_for_lttng_, {});
  std::erase_if(found, [&](const Process& process) {
    const auto known = earlier.find(process.pid);
    unsigned& looks = looks_for_lttng_[process.pid] = known != earlier.end() ? known->second : 1;
    const bool has_it =
        looks != 0 && std::has_single_bit(looks++) &&
        read_proc(process.pid, "maps").find("/lttng-ust-wait-") != std::string::npos &&
        kinship_of(process.pid) == Kinship::member;
    if (has_it) looks = 0;
    return !has_it;
  });
  return found;
}

}  // namespace weft
