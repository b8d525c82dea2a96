#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/segment/segment_file.h"

// The recorder's side of --preload.
namespace weft {

// The path of one of weft's own libraries, for `option`. Throws if it is not installed, or cannot
// be named to the loader.
std::string find_library(std::string_view option, std::string_view file);

// Whether the program can have the library preloaded. Nothing if there is no such program.
std::optional<ring::Unserved> judge_command(const std::string& library, const std::string& program);

// Of the environment, for one that is a list with ':' between its items.
void prepend_to_variable(const char* name, const std::string& item);

// In the command's process, as its user. Adds the library to the environment if the program can
// take it, and otherwise notes why not.
void offer_helper_library(const std::string& library, const std::string& program,
                          const SegmentFile& segment);

// Goes on from "it", as in "is linked statically".
std::string_view reason_for(ring::Unserved why);

// A line for each kind of program that was left alone.
std::vector<std::string> remarks_on_unserved(const SegmentFile& segment);

}  // namespace weft
