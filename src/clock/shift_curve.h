#pragma once

#include <cstddef>
#include <vector>

#include "clock/clock_sync.h"

namespace weft {

// Holds every 64-bit time exactly.
using RealTicks = long double;

struct RealRange {
  RealTicks low = 0;
  RealTicks high = 0;

  RealTicks middle() const { return (low + high) / 2; }
  RealTicks width() const { return high - low; }
  bool contains(RealTicks value) const { return low <= value && value <= high; }
};

// Recorder times that the peer times in `peer` may stand for. Its two edges are straight.
struct TimeBand {
  RealRange peer;
  RealRange first;  // at peer.low
  RealRange last;   // at peer.high

  RealRange at(RealTicks peer_time) const;
};

// An estimate of the recorder's time as a function of the peer's: straight pieces that never fall.
// Each piece knows its greatest distance from any band in which the truth may lie, so the bound
// holds however good or bad the estimate is.
class ShiftCurve {
 public:
  // Beyond `max_corners`, pieces are joined, and what that moves is added to their error.
  explicit ShiftCurve(std::size_t max_corners) : max_corners_(max_corners) {}

  // Does nothing unless the peer's time is later than all before.
  void extend(RealTicks peer, RealTicks recorder);
  // The curve has two corners already. The band may reach past the last.
  void cover(const TimeBand& band);
  // Adds a last piece, whose slope serves all later times.
  void close(RealTicks length, RealTicks slope);
  // How many bands reach past the last corner.
  std::size_t open_bands() const { return open_bands_.size(); }

  std::vector<ShiftSample> samples() const;
  // Leaves out the outermost corners, since they are not measured. `slack` is added, in ticks.
  std::vector<ErrorPoint> errors(RealTicks ns_per_tick, RealTicks slack) const;

 private:
  struct Corner {
    RealTicks peer;
    RealTicks recorder;
    RealTicks error = 0;  // of the piece that starts here
  };

  static RealTicks on_line(const Corner& a, const Corner& b, RealTicks peer);
  void cover_piece(std::size_t piece, const TimeBand& band, bool is_endless);
  RealTicks error_without(std::size_t corner) const;
  void thin_out();

  std::size_t max_corners_;
  std::vector<Corner> corners_;
  std::vector<TimeBand> open_bands_;
};

// The nearest integer, or the nearer limit.
std::int64_t saturated(RealTicks value);

}  // namespace weft
