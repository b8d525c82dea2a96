#pragma once

namespace weft {

// One that a C identifier may hold, whatever the locale.
constexpr bool is_word_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace weft
