#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "clock/scale.h"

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

// The one clock that all of a machine's events are stamped with.
struct RecordingClock {
  std::string name;  // as ftrace names it
  std::string note;  // why it is not the TSC, when weft chose it
  Scale scale;
  Ticks anchor{};  // read together with anchor_wall_ns, once, at the start
  std::int64_t anchor_wall_ns = 0;
  std::int64_t anchor_mono_ns = 0;  // the TSC is measured against CLOCK_MONOTONIC from here

  std::int64_t wall_ns(Ticks time) const { return anchor_wall_ns + scale.since(anchor, time); }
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
