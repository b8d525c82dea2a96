#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/peers/peer.h"
#include "capture/peers/peer_summary.h"
#include "capture/totals.h"

namespace weft {

struct RecordResult {
  int command_status = 0;
  bool lost_uncounted = false;  // events are missing that `totals` knows nothing of
  bool failed = false;          // the recording lacks events because weft could not write them
  Totals totals;                // of all the machines
  std::vector<PeerSummary> peers;
  std::string saves;  // further lines for the summary
  std::vector<std::string> remarks;
};

// Records until the command or the attached processes end, the duration passes, or a signal comes.
// Throws LaunchError if the command cannot be run.
RecordResult record(const RecordOptions& options, const PeerMaker& make_peer);

}  // namespace weft
