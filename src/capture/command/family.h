#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/units.h"

namespace weft {

// In the command's process, before exec: sets ring::kLaunchedFlag.
void mark_as_launched();

// Tells from /proc which processes descend from the recorded command.
//
// As a subreaper weft would know for certain, but its orphans would then see another parent than
// they expect. So an orphan is known by its environment, by the rings that it maps, or by the mark.
// Any thread may ask.
class Family {
 public:
  // How often to ask for those that are newly missing.
  static constexpr std::int64_t kLookInterval = 250 * kMillisecond;

  enum class Kinship : std::uint8_t { stranger, unknown, member };

  struct Process {
    pid_t pid;
    pid_t parent;
    pid_t group;
    std::uint64_t started;  // in clock ticks since boot
    bool is_marked;
    bool has_ended;
    std::string comm;
  };

  // `command` is 0 if there is none, and has yet to run. `segment` is the path in its environment.
  Family(pid_t command, std::string segment, bool takes_lttng);

  Kinship kinship_of(pid_t pid) const;
  // The members that are alive, and the orphans that may be.
  std::vector<Process> members();
  // Those that have libweft, but neither /dev/shm nor a network in common with weft, and so cannot
  // even say that they are missing. Each is given once.
  std::vector<Process> newly_cut_off();
  // Likewise those that have the real LTTng-UST, though the stand-in was offered.
  std::vector<Process> newly_with_real_lttng();

 private:
  std::vector<Process> candidates();
  Kinship kinship_of_orphan(const Process& orphan, const std::optional<Process>& parent) const;
  bool is_only_recorder() const;

  const std::string segment_;
  const bool takes_lttng_;
  const std::optional<Process> command_;
  const bool inherits_mark_;  // weft has the mark itself, so it tells nothing

  // Until then, as Process::started counts, another recorder may have started processes.
  mutable std::atomic<std::uint64_t> rival_until_ = 0;

  std::mutex mutex_;
  std::string last_pid_;        // that the kernel had given out at the last listing
  std::set<pid_t> listed_;      // then
  std::set<pid_t> candidates_;  // of those, the ones that may be members
  std::set<pid_t> cut_off_;
  std::map<pid_t, unsigned> looks_for_lttng_;  // 0 once it was found
};

}  // namespace weft
