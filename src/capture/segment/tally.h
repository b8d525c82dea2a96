#pragma once

#include <cstring>
#include <string>

#include "capture/segment/segment_file.h"

namespace weft {

// How often programs have reported one kind of trouble, and the name that the first gave.
struct TroubleTally {
  std::uint64_t count = 0;
  std::string first;
};

// Over the segment and its annexes. `pick` finds that kind's place in one part's Extras.
template <class Pick>
TroubleTally tally_trouble(const SegmentFile& segment, Pick pick) {
  TroubleTally tally;
  for (const SegmentFile* part : segment.parts()) {
    const auto& reported = *pick(part->extras());
    tally.count += reported.count;
    if (tally.first.empty())
      tally.first.assign(reported.first, strnlen(reported.first, sizeof reported.first));
  }
  return tally;
}

}  // namespace weft
