#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/options.h"
#include "ring/ring.h"

namespace weft {

class PatchPlanner;

inline bool is_dat_name(const std::string& path) {
  return path.ends_with(".dat");
}

struct SaveOn {
  std::string span;  // a glob
  std::int64_t longer_than_ns;
};

// Which program events to keep, and in what rings.
struct ProgramOptions {
  std::vector<std::string> includes;
  std::vector<std::string> excludes;
  std::vector<SaveOn> save_on;
  std::optional<std::uint8_t> level;  // the least severe log level to record
  bool per_thread = false;
  bool takes_lttng = false;                 // the command's LTTng-UST tracepoints
  bool preloads = false;                    // the helper library, into the command
  bool watches = false;                     // the threads of slow spans
  std::shared_ptr<PatchPlanner> functions;  // of --span-of; or null
  ring::WhenFull when_full = ring::WhenFull::discard;
  std::optional<std::uint64_t> memory;
  bool first_release_types = false;  // an agent's recorder takes no others
  std::string filters;               // of -u and -x, as a ring::Filters; or empty
  std::vector<std::string> keeps;    // globs

  // Whether an agent of the first release would ignore some of this.
  bool needs_filters() const { return !filters.empty() || !keeps.empty() || level; }
  // Whether the user has asked for particular events, and so expects some.
  bool chooses_events() const { return !includes.empty() || !save_on.empty() || needs_filters(); }
};

// A guest or another host to record too, and what to record there.
struct PeerOptions {
  std::string address;        // of -A
  std::string via;            // or else the command of --via
  std::string name;           // empty: the guest's name, else its host name
  std::string clock;          // empty: the recorder's, if the peer can trust it
  std::vector<pid_t> attach;  // empty: whatever runs there, which may be nothing
  ProgramOptions program;
  KernelOptions kernel;

  // As the user gave it.
  std::string title() const { return via.empty() ? "-A " + address : "--via '" + via + "'"; }
};

struct RecordOptions {
  std::string output = "trace.weft";
  bool replace = false;  // delete an earlier recording there
  std::vector<std::string> command;
  std::vector<pid_t> attach;
  bool attach_all = false;
  std::string clock;  // empty: weft chooses
  std::string user;   // empty: the caller of sudo, else whoever runs weft
  std::optional<std::int64_t> duration_ns;
  std::uint64_t max_size = 0;  // 0 for no limit
  ProgramOptions program;
  KernelOptions kernel;

  std::string name;  // of this machine; empty: its host name
  std::vector<PeerOptions> peers;
  // Between rounds of clock probes: 0 for only the first and the last, and negative for none.
  std::optional<std::int64_t> tsync_interval_ms;
  // An agent's --attach all, for which no process need be running yet.
  bool attach_any = false;

  bool attaches() const { return attach_all || !attach.empty(); }
  bool is_flight_recorder() const { return program.when_full == ring::WhenFull::overwrite; }
  bool writes_plain_dat() const { return is_dat_name(output); }
  bool records_programs() const { return !writes_plain_dat() && (attaches() || !command.empty()); }
  bool records_this_machine() const { return records_programs() || kernel.wanted(); }
};

}  // namespace weft
