#pragma once

#include <string>
#include <string_view>

namespace weft {

inline std::string_view last_component(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// `path` with its last component put between `prefix` and `suffix`.
inline std::string beside(std::string_view path, std::string_view prefix, std::string_view suffix) {
  const std::string_view name = last_component(path);
  path.remove_suffix(name.size());
  return std::string(path).append(prefix).append(name).append(suffix);
}

}  // namespace weft
