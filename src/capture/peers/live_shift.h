#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "clock/clock_sync.h"

namespace weft {

// Puts a live peer's times on the recorder's clock, while the estimate of its own improves.
//
// A new estimate applies only to times later than all that have been converted, and does not undo
// their order. So the peer's events keep their order, and none falls behind a watermark.
class LiveShift {
 public:
  // `scale` is the recorder's.
  explicit LiveShift(Scale scale) : scale_(scale) {}

  bool is_known() const { return !epochs_.empty(); }
  // Returns the recorder's time from which the estimate applies; nothing for the first.
  std::optional<Ticks> update(std::shared_ptr<const ClockSync> sync);

  // Once it is known. A time of no CPU is shifted as the first CPU's are.
  Ticks convert(std::int32_t cpu, PeerTicks time);
  // The least that convert() can give for `time` on any CPU.
  Ticks earliest(PeerTicks time);

 private:
  struct Epoch {
    std::shared_ptr<const ClockSync> sync;
    std::vector<CpuShift> lists;
    PeerTicks from{};
    std::vector<Ticks> floors;  // by list: what the estimate before made of `from`
  };

  Scale scale_;
  std::deque<Epoch> epochs_;
  PeerTicks latest_{};
};

}  // namespace weft
