#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "clock/clock_sync.h"
#include "timeline/machine.h"

namespace weft {

// Lays a peer's samples and bounds along the timeline, where `time_of` puts the recorder's ticks.
// `own_scale` is the peer's, if its clock has another nominal rate than the recorder's.
PeerClock peer_clock_of(std::shared_ptr<const ClockSync> sync,
                        const std::function<std::int64_t(Ticks)>& time_of,
                        std::optional<Scale> own_scale = std::nullopt);

// For a live peer: times before `from` were corrected by an earlier estimate, and keep its bounds.
void keep_earlier_bounds(PeerClock& clock, const PeerClock& earlier, std::int64_t from);

}  // namespace weft
