#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "clock/scale.h"
#include "event/wall_steps.h"

namespace weft {

inline constexpr int kRecordingVersion = 1;

// The parts of a recording, relative to its directory.
inline constexpr const char* kManifestFile = "/weft.json";
inline constexpr const char* kUserDirectory = "/user";
inline constexpr const char* kThreadsFile = "/threads.jsonl";
inline constexpr const char* kKernelFile = "/kernel.dat";
inline constexpr const char* kPeersFile = "/peers.json";
inline constexpr const char* kPeersDirectory = "/peers";
inline constexpr const char* kSavesDirectory = "/saves";

struct WallReading {
  Ticks at{};
  std::int64_t wall_ns = 0;
};

// The one clock that all of a machine's events are stamped with.
struct RecordingClock {
  std::string name;  // as ftrace names it
  std::string note;  // why it is not the TSC, when weft chose it
  Scale scale;
  Ticks anchor{};  // read together with anchor_wall_ns, once, at the start
  std::int64_t anchor_wall_ns = 0;
  std::int64_t anchor_mono_ns = 0;  // the TSC is measured against CLOCK_MONOTONIC from here

  std::vector<WallReading> wall_readings;  // one after each step of the wall clock, by time

  // A counter and CLOCK_MONOTONIC need not agree across a suspend, so the rate is that of the
  // longest stretch without one. `slept_ns` is the time in suspends before the anchor.
  std::int64_t slept_ns = 0;
  struct Stretch {
    Ticks start{};
    std::int64_t start_mono_ns = 0;
    std::int64_t slept_ns = 0;
  };
  std::optional<Stretch> since_suspend;  // not stored, like the next
  std::int64_t measured_over_ns = 0;

  // By the wall clock as it was at the start.
  std::int64_t wall_ns(Ticks time) const { return anchor_wall_ns + scale.since(anchor, time); }

  // For times that `time_of` makes of ticks, and to which `to_wall` is added.
  template <class TimeOf>
  WallSteps wall_steps(TimeOf time_of, std::int64_t to_wall) const {
    WallSteps steps;
    for (const WallReading& reading : wall_readings) {
      const std::int64_t ts = time_of(reading.at);
      const auto ahead_ns = static_cast<std::uint64_t>(reading.wall_ns) - ts - to_wall;
      steps.push_back({ts, static_cast<std::int64_t>(ahead_ns)});
    }
    return steps;
  }
};

// The content of weft.json.
struct Manifest {
  bool finished = false;  // false while the recorder runs, and after it was killed
  std::vector<std::string> command;
  std::string host;
  std::string boot_id;
  std::uint32_t cpu_count = 0;
  RecordingClock clock;
  bool has_programs = false;  // it was asked for program events
  bool has_kernel = false;
  std::string when_full;
  std::uint64_t max_size = 0;  // 0 for no limit

  // While unfinished: where `save` and `recover` find the rings.
  std::string segment;

  std::uint64_t events = 0;
  std::map<std::string, std::uint64_t> lost;  // by reason
  // If history was overwritten: no stream lacks any from this time on.
  std::optional<Ticks> whole_from;
  // For a save: its number, what asked for it, and how many further requests it served.
  std::uint32_t save_number = 0;
  std::string trigger;
  std::uint64_t merged_triggers = 0;

  // The recorder was inside a pid namespace, so no id of a program's thread is the kernel's.
  bool has_inner_ids = false;
};

bool is_recording(const std::string& directory);

class DamagedManifest : public Error {
 public:
  using Error::Error;
};

// Throws DamagedManifest, or another Error if the file is from a later version of the format.
Manifest read_manifest(const std::string& directory);
void write_manifest(const std::string& directory, const Manifest& manifest);

}  // namespace weft
