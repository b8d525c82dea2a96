#include "formats/chrome/scanner.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace weft::chrome {
namespace {

using CharacterSet = std::array<bool, 256>;

constexpr CharacterSet set_of(std::string_view characters) {
  CharacterSet set{};
  for (const char c : characters) set[static_cast<std::uint8_t>(c)] = true;
  return set;
}

constexpr CharacterSet kBetweenValues = set_of(" \t\r\n,");
constexpr CharacterSet kAfterValue = set_of(" \t\r\n,:]}");
constexpr CharacterSet kStopsInString = set_of({"\"\\\n\0", 4});
constexpr CharacterSet kStopsOutside = set_of({"\"{}[]\0", 6});

bool is_in(const CharacterSet& set, char c) {
  return set[static_cast<std::uint8_t>(c)];
}

// Each of these moves `at` past what begins there, or returns false where that is broken.

bool pass_string(const char*& at, const char* end) {
  for (++at;; at += 2) {
    while (at != end && !is_in(kStopsInString, *at)) ++at;
    if (end - at < 2 || *at != '\\') break;
  }
  return at != end && *at == '"' && (++at == end || is_in(kAfterValue, *at));
}

bool pass_compound(const char*& at, const char* end) {
  const char* const begin = at;
  std::uint64_t objects = 0;  // a bit for each of the innermost levels, set if it is an object
  for (std::size_t depth = 0; at != end;) {
    const char c = *at;
    if (!is_in(kStopsOutside, c)) {
      ++at;
    } else if (c == '"') {
      if (!pass_string(at, end)) return false;
    } else if (c == '{' || c == '[') {
      // After a lost brace, the next event would pass for a member.
      if ((objects & 1) != 0 &&
          *std::find_if(std::reverse_iterator(at), std::reverse_iterator(begin),
                        [](char it) { return !is_in(kBetweenValues, it); }) != ':') {
        return false;
      }
      objects = objects << 1 | (c == '{' ? 1 : 0);
      ++depth;
      ++at;
    } else if (c == 0) {
      return false;
    } else {
      objects >>= 1;
      ++at;
      if (--depth == 0) return true;
    }
  }
  return false;
}

bool pass_word(const char*& at, const char* end) {
  const char* const begin = at;
  while (at != end && !is_in(kAfterValue, *at) && !is_in(kStopsOutside, *at)) ++at;
  return at != begin;
}

}  // namespace

char Scanner::peek() {
  while (at < text.size() && is_in(kBetweenValues, text[at])) ++at;
  return at < text.size() ? text[at] : '\0';
}

bool Scanner::take(char c) {
  const bool is_there = peek() == c;
  at += is_there ? 1 : 0;
  return is_there;
}

[[gnu::flatten]] std::optional<std::string_view> Scanner::value(std::size_t longest) {
  const char first = peek();
  const std::string_view rest = text.substr(at, longest);
  const char* end = rest.data();
  // The hardware's prefetcher stops at each page.
  for (const std::size_t ahead : {2048, 2112})
    __builtin_prefetch(end + std::min(ahead, rest.size()));
  const char* const limit = rest.data() + rest.size();
  const bool is_whole = first == '{' || first == '[' ? pass_compound(end, limit)
                        : first == '"'               ? pass_string(end, limit)
                                                     : pass_word(end, limit);
  if (!is_whole) {
    wasted += end - rest.data();
    return std::nullopt;
  }
  at += end - rest.data();
  return std::string_view(rest.data(), end);
}

std::optional<std::string_view> Scanner::key() {
  const std::optional<std::string_view> quoted = peek() == '"' ? value() : std::nullopt;
  if (!quoted || !take(':')) return std::nullopt;
  return quoted->substr(1, quoted->size() - 2);
}

bool Scanner::find_object() {
  at = std::min(text.find('{', at + 1), text.size());
  return at != text.size();
}

}  // namespace weft::chrome
