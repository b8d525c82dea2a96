#pragma once

#include <cstdint>
#include <vector>

#include "clock/clock_sync.h"

namespace weft {

// How the processor derives a vCPU's TSC: guest = (host * ratio >> fraction_bits) + offset.
struct GuestTsc {
  std::int64_t offset = 0;
  std::uint64_t ratio = 1;          // not 0
  std::uint32_t fraction_bits = 0;  // below 64

  bool is_scaled() const { return ratio != std::uint64_t{1} << fraction_bits; }
  PeerTicks to_guest(Ticks host) const;
  // The first host time at which the guest's TSC reads `guest` or more.
  Ticks to_host(PeerTicks guest) const;

  bool operator==(const GuestTsc&) const = default;
};

// Makes a shift table of repeated readings of every vCPU's GuestTsc.
//
// The table is exact, and does not interpolate, unless a TSC is scaled: trace-cmd overflows on any
// real scaling, so a rate is written as offsets to interpolate between.
class GuestTscLog {
 public:
  static constexpr std::size_t kMaxChanges = 64;  // of one vCPU

  explicit GuestTscLog(double host_hertz) : host_hertz_(host_hertz) {}

  // `vcpus` were read between the two times. Returns whether any has changed. Throws an Error if
  // one changes too often. Where a reading of the guest's may belong to either side of a change,
  // the error is the size of the change.
  bool add(Ticks before, const std::vector<GuestTsc>& vcpus, Ticks after);
  // All but the protocol's name.
  ClockSync result() const;

  // A setting, the host times between which it was seen, and those between which it may have held.
  struct Epoch {
    GuestTsc tsc;
    Ticks first_seen{};
    Ticks last_seen{};
    Ticks from{};
    Ticks to{};
  };

 private:
  double host_hertz_;
  std::vector<std::vector<Epoch>> vcpus_;
};

}  // namespace weft
