#include "event/wall_steps.h"

#include <fmt/core.h>

#include <sstream>

namespace weft {

std::string encode_wall_steps(const WallSteps& steps) {
  std::string text;
  for (const WallStep& step : steps)
    text += fmt::format("{}{} {}", text.empty() ? "" : " ", step.ts, step.ahead_ns);
  return text;
}

WallSteps decode_wall_steps(std::string_view text) {
  WallSteps steps;
  std::istringstream in{std::string(text)};
  for (WallStep step; in >> step.ts >> step.ahead_ns;) {
    if (!steps.empty() && step.ts < steps.back().ts) break;
    steps.push_back(step);
  }
  return steps;
}

}  // namespace weft
