#pragma once

#include <cstddef>
#include <string>

#include "analysis/profile.h"

// A profile's texts, safe for a terminal. `timed` is false if its times are bare counts.
namespace weft {

// All tasks together, and then each with its stacks.
std::string profile_as_text(const Profile& profile, bool timed);

// The largest entries of each kind, in at most `lines` lines.
std::string profile_as_screen(const Profile& profile, std::size_t lines);

std::string profile_as_json(const Profile& profile);

}  // namespace weft
