#pragma once

#include <poll.h>

#include <cstdint>

#include "base/file.h"
#include "recording/manifest.h"

namespace weft {

// Notices when the wall clock is set, or the machine wakes from a suspend. Nothing else changes
// the distance between the wall clock and CLOCK_MONOTONIC: NTP's slewing moves both.
class WallWatch {
 public:
  explicit WallWatch(const RecordingClock& clock);

  // Readable after a step. The kernel does not say when one happened, so it is dated by the check
  // that finds it, which should follow at once.
  pollfd descriptor() const { return {timer_.get(), POLLIN, 0}; }
  // Adds to the clock's wall readings, and returns true, if there has been a step.
  bool check(RecordingClock& clock);

 private:
  Fd timer_;
  std::int64_t distance_ns_;
};

}  // namespace weft
