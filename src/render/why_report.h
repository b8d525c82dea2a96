#pragma once

#include <string>

#include "render/why_wording.h"

namespace weft::why {

// The answer for one subject, and then its evidence.
std::string report(const Explanation& explanation);

// What stands between two of those.
inline std::string rule() {
  return "\n" + std::string(kWidth, '-') + "\n";
}

}  // namespace weft::why
