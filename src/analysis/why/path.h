#pragma once

#include <vector>

#include "analysis/why.h"

namespace weft::why {

// A step of a request, among those of all the threads that it went through.
struct PathRow {
  Step step;
  std::uint32_t depth = 0;  // how many calls lie between the subject and it
  std::string span;
  std::shared_ptr<const KeptFields> fields;  // of that span, where they were read
  std::optional<Cause> cause;                // of the time that is in no deeper row
};

// In time order. The rows of a call follow that of the thread that made it.
std::vector<PathRow> path_of(const Explanation& explanation);

}  // namespace weft::why
