#pragma once

#include <cstdint>

#include "clock/shift_table.h"

namespace weft {

// One round trip: the peer read `peer` on its clock after the recorder read `sent`, and before the
// recorder read `received`.
struct Probe {
  Ticks sent{};
  PeerTicks peer{};
  Ticks received{};
  std::uint32_t cpu = 0;  // the peer's
};

// Ticks a second, as each machine believes.
struct ClockRates {
  double recorder_hertz = 1e9;
  double peer_hertz = 1e9;
};

}  // namespace weft
