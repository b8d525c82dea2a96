#pragma once

#include <weft/detail/abi.h>

#include <string_view>

#include "probe/process.h"
#include "ring/description_table.h"

namespace weft::probe {

// The length of the name that a site's text holds after its first letter.
std::size_t name_size(const char* site_text);

// Whether the recorder's -u and -x select the site: for some values of its fields, or by their
// globs alone.
enum class Choice : std::uint8_t { by_all, by_globs };
bool is_selected(const Session& session, const char* site_text, Choice choice = Choice::by_all);

// Whether --keep names the site, and still has room.
bool is_kept(const Session& session, const char* site_text);

// For the name of a WEFT_RESUME, that of its span. Empty for any other.
std::string_view span_of_resume(std::string_view name);

// Only of a session that has some.
inline ring::FilterTable filters_of(const Session& session) {
  return {session.base + session.layout.filters_offset(), session.layout.filter_bytes};
}

// The duration in clock ticks past which the span should have the flight recorder save.
std::uint64_t longest_allowed(const Session& session, const char* site_text);

inline ring::DescriptionTable descriptions_of(const Session& session) {
  return {session.base, session.layout};
}

}  // namespace weft::probe
