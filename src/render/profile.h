#pragma once

#include <cstddef>
#include <string>

#include "analysis/profile.h"
#include "base/json_writer.h"

// A profile's texts, safe for a terminal. `timed` is false if its times are bare counts.
namespace weft {

// All tasks together, and then each with its stacks.
std::string profile_as_text(const Profile& profile, bool timed);

// The largest entries of each kind, in at most `lines` lines.
std::string profile_as_screen(const Profile& profile, std::size_t lines);

std::string profile_as_json(const Profile& profile);

// As members of an object that is open.
JsonWriter& write_frame(JsonWriter& out, const Frame& frame);

}  // namespace weft
