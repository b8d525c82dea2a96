#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "recording/manifest.h"

namespace weft {

// What weft.json says of how a recording or a save came to its end.
struct Ending {
  std::optional<Ticks> at;
  std::int64_t trigger_ns = 0;  // how long the slowest span took that asked for the save, or 0
};

// Empty if the file does not say, or cannot be read.
Ending read_ending(const std::string& directory);
void write_manifest(const std::string& directory, const Manifest& manifest, const Ending& ending);

}  // namespace weft
