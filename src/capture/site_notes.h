#pragma once

#include <compare>
#include <string>
#include <vector>

namespace weft {

// A tracepoint, as the ELF note beside it describes it.
struct SiteNote {
  std::string name;
  std::string file;
  unsigned line;
  std::string kind;
  std::vector<std::string> fields;

  auto operator<=>(const SiteNote&) const = default;
};

// The tracepoints of an executable, library, object file or archive, sorted by name. Throws if it
// is none of these.
std::vector<SiteNote> read_site_notes(const std::string& path);

}  // namespace weft
