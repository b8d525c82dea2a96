#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel_options.h"
#include "ring/ring.h"

namespace weft {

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
  bool per_thread = false;
  ring::WhenFull when_full = ring::WhenFull::discard;
  std::optional<std::uint64_t> memory;
};

struct RecordOptions {
  std::string output = "trace.weft";
  std::vector<std::string> command;
  std::vector<pid_t> attach;
  bool attach_all = false;
  std::string clock;  // empty: weft chooses
  std::string user;   // empty: the caller of sudo, else whoever runs weft
  std::optional<std::int64_t> duration_ns;
  std::uint64_t max_size = 0;  // 0 for no limit
  ProgramOptions program;
  KernelOptions kernel;

  bool attaches() const { return attach_all || !attach.empty(); }
  bool is_flight_recorder() const { return program.when_full == ring::WhenFull::overwrite; }
  bool writes_plain_dat() const { return is_dat_name(output); }
  bool records_programs() const { return !writes_plain_dat() && (attaches() || !command.empty()); }
};

}  // namespace weft
