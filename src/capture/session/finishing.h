#pragma once

#include <string>

#include "capture/totals.h"
#include "recording/ending.h"
#include "recording/manifest.h"

// The last steps of a recording, a save or a recovery.
namespace weft {

inline constexpr const char* kKernelSpool = "/.spool";

// The part of --max-size that program events and kernel events each get.
std::uint64_t disk_share(const Manifest& manifest);

void write_finished_manifest(const std::string& directory, Manifest manifest, const Totals& totals,
                             const Ending& ending = {});

}  // namespace weft
