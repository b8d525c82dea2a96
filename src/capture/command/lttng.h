#pragma once

#include <string>
#include <vector>

#include "capture/segment/segment_file.h"

// The recorder's side of --lttng.
namespace weft {

// The directory of the stand-in for LTTng-UST's libraries. Throws as find_library() does.
std::string find_lttng_stand_in();

// In the command's process, as its user. Has the loader prefer the stand-in.
void offer_lttng_stand_in(const std::string& directory, const std::string& program);

// A line for each provider or event that the stand-in could not take as it is.
std::vector<std::string> remarks_on_refusals(const SegmentFile& segment);

}  // namespace weft
