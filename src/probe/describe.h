#pragma once

#include <weft/detail/abi.h>

#include "probe/process.h"
#include "ring/description_table.h"

namespace weft::probe {

// The length of the name that a site's text holds after its first letter.
std::size_t name_size(const char* site_text);

// Whether the recorder's -u and -x select the site.
bool is_selected(const Session& session, const char* site_text);

// The duration in clock ticks past which the span should have the flight recorder save.
std::uint64_t longest_allowed(const Session& session, const char* site_text);

inline ring::DescriptionTable descriptions_of(const Session& session) {
  return {session.base, session.layout};
}

}  // namespace weft::probe
