#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "capture/peers/peer_summary.h"
#include "capture/totals.h"

// What other weft commands do to a recording that is not finished.
namespace weft {

// Asks its flight recorder to save, waits, and returns the save's path.
std::string save_recording(const std::string& output);

struct Recovery {
  Totals totals;  // of all the machines
  std::vector<PeerSummary> peers;
  std::vector<std::string> remarks;
  // Why the rings could not be read, so that only what was on disk is in the recording.
  std::optional<std::string> without_rings;
};

// Finishes a recording whose recorder was killed. Nothing if it was finished already.
std::optional<Recovery> recover_recording(const std::string& output);

}  // namespace weft
