#pragma once

#include <optional>
#include <span>

#include "clock/shift_table.h"
#include "event/trace.h"
#include "recording/manifest.h"

// Where a recording's machines lie on its recorder's clock. Its writer and its readers both ask
// here, so that they agree.
namespace weft {

// The clock of a peer that did not describe it: that of its first trace, taken to have started
// when the recorder's did.
RecordingClock assumed_clock(std::span<const Trace* const> traces, const RecordingClock& recorder);

// The recorder's time at the anchor of a peer that is not synchronised: by the two wall clocks, or
// the recorder's own anchor if those are too far apart to be believed.
Ticks guessed_anchor(const RecordingClock& peer, const RecordingClock& recorder);
ShiftTable guessed_shift(const RecordingClock& peer, const RecordingClock& recorder);

// The lowest timestamp of all. A peer's stream that claims to start long before the recording did
// is left out, so that a damaged peer cannot move the others' times.
class OriginFinder {
 public:
  explicit OriginFinder(const RecordingClock& recorder)
      : anchor_(recorder.anchor), scale_(recorder.scale) {}

  // The recorder's own traces come first.
  void add_own(const Trace& trace);
  void add_peers(const Trace& trace, const ShiftTable& shift);

  std::optional<Ticks> origin() const;

 private:
  Ticks anchor_;
  Scale scale_;
  std::optional<std::int64_t> own_;
  std::optional<std::int64_t> peers_;
};

}  // namespace weft
