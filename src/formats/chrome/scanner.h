#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace weft::chrome {

// Finds where JSON values end, so that the parser can be given one event at a time. A file of any
// size then takes little memory, and damage costs only the event that it is in.
struct Scanner {
  std::string_view text;
  std::size_t at = 0;
  std::size_t wasted = 0;  // bytes that were scanned in vain

  // The next character after blanks and commas, which stays; 0 at the end.
  char peek();
  bool at_end() { return peek() == 0 && at == text.size(); }
  bool take(char c);

  // Takes a value. Gives nothing, and stays, if it is plainly broken, unfinished or too long.
  std::optional<std::string_view> value(std::size_t longest = SIZE_MAX);
  // Takes a member's name, without its quotes, and the colon.
  std::optional<std::string_view> key();
  // Goes on to the next place where an event may begin. Returns false at the end.
  bool find_object();
};

}  // namespace weft::chrome
