#pragma once

#include "timeline/selection.h"

// For readers that apply a selection themselves, after the merge. Pairing must see every begin and
// end: a hidden one would do what a lost one does.
namespace weft {

// Whether the selection chooses among the events within its times.
inline bool picks_events(const Selection& selection) {
  return !selection.filters.empty() || !selection.cpus.ranges.empty();
}

// A loss of no CPU may be of any.
inline bool is_on(const CpuList& cpus, const Event& event) {
  const std::int32_t cpu = event.stream().cpu;
  return cpus.contains(cpu) || (cpu == kNoCpu && event.type->kind == Kind::lost);
}

}  // namespace weft
