#pragma once

#include <span>
#include <string>
#include <vector>

#include "recording/manifest.h"
#include "recording/peers.h"

namespace weft {

// The last step of a recording, a save or a recovery with peers, once every machine's files are
// written. Lists the peers, and gives every kernel.dat the origin of the whole and what trace-cmd
// needs to merge it with the others. Returns a remark for each file that had to be left as it was.
std::vector<std::string> join_peers(const std::string& directory, const RecordingClock& clock,
                                    std::span<const PeerRecord> peers);

}  // namespace weft
