#pragma once

#include <memory>

#include "capture/peers/peer.h"

namespace weft::remote {

// The PeerMaker for -A and --via.
std::unique_ptr<Peer> make_peer(const PeerPlan& plan);

}  // namespace weft::remote
