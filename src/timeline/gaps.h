#pragma once

#include <algorithm>
#include <cstdint>

#include "event/event.h"
#include "event/final_loss.h"
#include "event/trace.h"

// The stretch of time in which a loss may have hidden events.
namespace weft {

// If not, it begins at its stream's previous event: ftrace says only which event came after a gap.
inline bool gap_begins_at_its_time(const Event& loss) {
  if (loss.loss().reason == LossReason::tracing_off) return true;
  return loss.stream().trace->traits.gaps == Traits::Gaps::stated && loss.loss().has_times;
}

inline std::int64_t end_of_gap(const Event& loss) {
  // A full ftrace buffer that does not overwrite has dropped all that came after its last event.
  const bool is_final =
      loss.stream().trace->traits.full_is_final && loss.loss().reason == LossReason::full;
  return is_final || is_final_damage(loss) ? INT64_MAX : std::max(loss.ts, loss.loss().until);
}

}  // namespace weft
