#pragma once

#include <string>
#include <string_view>

namespace weft {

inline std::string_view last_component(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// All before the last component: empty, or ending in a slash.
inline std::string directory_prefix(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

inline std::string without_final_slashes(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

// `path` with its last component put between `prefix` and `suffix`.
inline std::string beside(std::string_view path, std::string_view prefix, std::string_view suffix) {
  return directory_prefix(path).append(prefix).append(last_component(path)).append(suffix);
}

}  // namespace weft
