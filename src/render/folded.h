#pragma once

#include <string>

#include "analysis/profile.h"

namespace weft {

// Stacks as flame graph tools take them: a line for each, with the thread's name and the frames
// from the outermost on, between semicolons, and then its microseconds.
std::string profile_as_folded(const Profile& profile);

}  // namespace weft
