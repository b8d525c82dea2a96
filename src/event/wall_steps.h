#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// The wall clock was set, or the machine was suspended: from the time `ts` until the next step,
// Unix time is `ahead_ns` later than the trace's one `to_wall` makes it.
struct WallStep {
  std::int64_t ts = 0;
  std::int64_t ahead_ns = 0;
};
using WallSteps = std::vector<WallStep>;  // by time

inline std::int64_t ahead_at(const WallSteps& steps, std::int64_t ts) {
  const auto next = std::partition_point(steps.begin(), steps.end(),
                                         [ts](const WallStep& step) { return step.ts <= ts; });
  return next == steps.begin() ? 0 : next[-1].ahead_ns;
}

// As files store them: each step's two numbers, and spaces between. Decoding stops at a mistake.
std::string encode_wall_steps(const WallSteps& steps);
WallSteps decode_wall_steps(std::string_view text);

}  // namespace weft
