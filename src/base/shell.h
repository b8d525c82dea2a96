#pragma once

#include <fnmatch.h>

#include <string>

// Words and patterns as a shell reads them.
namespace weft {

// Quoted where it must be, for a command that the user is to paste.
inline std::string shell_word(const std::string& text) {
  if (text.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") == std::string::npos) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

inline bool matches_glob(const std::string& glob, const std::string& name) {
  return glob == name || ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// `pattern` is as under bash's extglob, and none of its wildcards matches a slash.
inline bool path_matches(const std::string& path, const char* pattern) {
  return ::fnmatch(pattern, path.c_str(), FNM_EXTMATCH | FNM_PATHNAME) == 0;
}

}  // namespace weft
