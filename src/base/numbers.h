#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace weft {

// The decimal number that is all of `text`, if it is one and fits.
template <class Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// The one that `text` starts with, whatever follows.
template <class Integer>
std::optional<Integer> leading_number(std::string_view text, int base = 10) {
  Integer number{};
  const bool fits = std::from_chars(text.begin(), text.end(), number, base).ec == std::errc();
  return fits ? std::optional(number) : std::nullopt;
}

}  // namespace weft
