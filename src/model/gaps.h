#pragma once

#include <memory>
#include <span>
#include <vector>

#include "timeline/gaps.h"
#include "timeline/merge.h"
#include "timeline/selected_source.h"

// A gap is the time in which a loss may have hidden events of its stream. The trackers must meet a
// loss when its gap begins, or they would already have believed other streams' events inside it.
// The sources here see to that.
namespace weft {

// `previous` is the time of the stream's event before the loss.
inline std::int64_t start_of_gap(const Event& loss, std::int64_t previous) {
  return gap_begins_at_its_time(loss) ? loss.ts : std::min(loss.ts, previous);
}

// The time that a loss from these sources has in its trace.
inline std::int64_t recorded_time_of(const Event& loss) {
  const bool has_moved = !gap_begins_at_its_time(loss) &&
                         (loss.loss().reason == LossReason::overwritten || loss.ts == INT64_MIN);
  return has_moved ? loss.loss().until : loss.ts;
}

// Every stream of the timeline, in the order that breaks ties, for Reader::resume().
std::vector<std::unique_ptr<Source>> open_for_tracking(const Timeline& timeline);

// The events of some parts from a time on. A gap that is open then begins then.
Merge open_window(std::span<const Part* const> parts, std::int64_t from, const Progress& progress);

}  // namespace weft
