#pragma once

#include <charconv>
#include <cstring>
#include <string_view>

namespace weft::ftrace_text {

// As objects, they are inlined into what they are passed to.
inline constexpr auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
inline constexpr auto is_blank = [](char c) { return c == ' ' || c == '\t'; };

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Takes pieces off the start of a text. What fails takes nothing.
struct Cursor {
  std::string_view rest;

  [[gnu::always_inline]] bool take(std::string_view literal) {
    if (rest.size() < literal.size() ||
        std::memcmp(rest.data(), literal.data(), literal.size()) != 0)
      return false;
    rest.remove_prefix(literal.size());
    return true;
  }

  template <int kBase = 10, class Integer>
  bool take_number(Integer& number) {
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, kBase);
    if (error != std::errc()) return false;
    rest.remove_prefix(end - rest.data());
    return true;
  }

  // With or without 0x.
  template <class Integer>
  bool take_hex(Integer& number) {
    Cursor digits = *this;
    digits.take("0x");
    if (!digits.take_number<16>(number)) return false;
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
