#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

// The code of one valid UTF-8 character.
inline char32_t code_point(std::string_view character) {
  const auto lead = static_cast<std::uint8_t>(character[0]);
  char32_t code = character.size() == 1 ? lead : lead & (0x7fU >> character.size());
  for (const char next : character.substr(1)) code = code << 6U | (next & 0x3fU);
  return code;
}

// C0, DEL and C1 command a terminal. Bidirectional overrides and isolates reorder what follows.
inline bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace weft
