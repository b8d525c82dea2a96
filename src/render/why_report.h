#pragma once

#include <string>

#include "analysis/why.h"

namespace weft::why {

// The answer for one subject, and then its evidence.
std::string report(const Explanation& explanation);

}  // namespace weft::why
