#pragma once

#include <weft/detail/abi.h>

#include "probe/process.h"

namespace weft::probe {

// What an event looks like.
struct Shape {
  char kind;
  const char* text;  // the name, and a space before each field name or before a printf's format
  std::size_t text_size;
  const char* more_text;  // continues `text`
  const std::uint8_t* types;
  std::size_t field_count;
};

// The length of the name that a site's text holds after its first letter.
std::size_t name_size(const char* site_text);

// Whether the recorder's -u and -x select the site.
bool is_selected(const Session& session, const char* site_text);

// The duration in clock ticks past which the span should have the flight recorder save.
std::uint64_t longest_allowed(const Session& session, const char* site_text);

// The shape's id, or ring::kUndescribedId if the table is full.
std::uint32_t describe(const Session& session, const Shape& shape);

}  // namespace weft::probe
