#pragma once

#include <memory>
#include <utility>

#include "timeline/timeline.h"

// Parts whose events weft makes while it reads, from those of another part.
namespace weft {

// It has the input, the machine and the clock of `source`, and no trace yet.
inline Part part_beside(const Part& source) {
  return {.input = source.input,
          .machine = source.machine,
          .host = source.host,
          .time = source.time,
          .in_nanoseconds = source.in_nanoseconds,
          .to_wall = source.to_wall,
          .wall_steps = source.wall_steps};
}

inline void add_made_part(Timeline& timeline, Part part, std::unique_ptr<Trace> trace) {
  trace->index = static_cast<std::uint32_t>(timeline.parts.size());
  part.trace = std::move(trace);
  timeline.parts.push_back(std::move(part));
}

}  // namespace weft
