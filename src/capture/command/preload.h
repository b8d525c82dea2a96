#pragma once

#include <string>
#include <vector>

#include "capture/segment/segment_file.h"

// The recorder's side of --preload.
namespace weft {

// Throws if it is not installed, or cannot be named in LD_PRELOAD.
std::string find_helper_library();

// In the command's process, as its user. Adds the library to the environment if the program can
// take it, and otherwise notes why not.
void offer_helper_library(const std::string& library, const std::string& program,
                          const SegmentFile& segment);

// Goes on from "it", as in "is linked statically".
std::string_view reason_for(ring::Unserved why);

// A line for each kind of program that was left alone.
std::vector<std::string> remarks_on_unserved(const SegmentFile& segment);

}  // namespace weft
