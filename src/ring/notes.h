#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

// Notes follow the field names in a site's text and in its description. Each is a space, kNoteMark,
// a key and a body:
//
//   ! LEVEL ;     the event's log level, in decimal. It comes first, before a printf's format
//   N x           field N, as '0' + N, is shown in hex
//   N n LENGTH    it is an array of this fixed length, with no count before it
//   N e LABELS    it is an enumeration: see labels.h
namespace weft::ring {

inline constexpr char kNoteMark = '\037';
inline constexpr char kLevelKey = '!';
inline constexpr char kFirstFieldKey = '0';
inline constexpr char kHexNote = 'x';
inline constexpr char kLengthNote = 'n';
inline constexpr char kLabelsNote = 'e';
inline constexpr int kLastLevel = 14;

// The least Layout::takes_tagged_text of a recorder that knows notes.
inline constexpr std::uint32_t kTakesNotes = 2;

// A site's log level, or -1.
inline int level_in(const char* text) {
  const char* mark = std::strchr(text, kNoteMark);
  if (mark == nullptr || mark[1] != kLevelKey) return -1;
  return mark[3] == ';' ? mark[2] - '0' : 10 + mark[3] - '0';
}

// How much of a site's text comes before its notes.
inline std::size_t size_without_notes(const char* text) {
  const char* mark = std::strchr(text, kNoteMark);
  // A printf's text always ends in a space.
  return mark == nullptr ? std::strlen(text) : mark - text - (text[0] != 'p');
}

}  // namespace weft::ring
