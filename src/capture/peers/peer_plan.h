#pragma once

#include <span>
#include <string>
#include <vector>

#include "capture/peers/peer.h"

namespace weft {

// One for each of the options' peers.
std::vector<PeerPlan> plan_peers(const RecordOptions& options, const RecordingClock& clock);

// A name for each peer, fit for a directory, and unlike the others and `host`. The user's come
// first; another that is taken gets a number.
std::vector<std::string> name_peers(const std::string& host, std::span<const PeerOptions> options,
                                    std::span<const PeerIdentity> identities);

}  // namespace weft
