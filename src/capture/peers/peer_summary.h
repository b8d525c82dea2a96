#pragma once

#include <string>
#include <vector>

#include "capture/totals.h"
#include "recording/peers.h"

namespace weft {

// What came of one peer in a recording.
struct PeerSummary {
  PeerRecord record;
  Totals totals;  // its times are on the peer's clock, and so are left out
  std::vector<std::string> remarks;
};

}  // namespace weft
