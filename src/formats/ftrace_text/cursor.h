#pragma once

#include <charconv>
#include <string_view>

namespace weft::ftrace_text {

inline bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

inline bool is_blank(char c) {
  return c == ' ' || c == '\t';
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Takes pieces off the start of a text. What fails takes nothing.
struct Cursor {
  std::string_view rest;

  bool take(std::string_view literal) {
    if (!rest.starts_with(literal)) return false;
    rest.remove_prefix(literal.size());
    return true;
  }

  template <class Integer>
  bool take_number(Integer& number, int base = 10) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number, base);
    if (error != std::errc()) return false;
    rest.remove_prefix(end - rest.data());
    return true;
  }

  // With or without 0x.
  template <class Integer>
  bool take_hex(Integer& number) {
    Cursor digits = *this;
    digits.take("0x");
    if (!digits.take_number(number, 16)) return false;
    *this = digits;
    return true;
  }

  template <class Belongs>
  std::string_view take_while(Belongs belongs) {
    std::size_t size = 0;
    while (size < rest.size() && belongs(rest[size])) ++size;
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }

  bool take_blanks() { return !take_while(is_blank).empty(); }
  std::string_view take_word() {
    return take_while([](char c) { return !is_blank(c); });
  }
  bool is_at_digit() const { return !rest.empty() && is_digit(rest[0]); }
};

}  // namespace weft::ftrace_text
