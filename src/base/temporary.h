#pragma once

#include <cstdlib>
#include <string>

namespace weft {

inline std::string temporary_directory() {
  const char* directory = std::getenv("TMPDIR");
  return directory != nullptr && *directory != '\0' ? directory : "/tmp";
}

}  // namespace weft
