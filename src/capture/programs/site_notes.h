#pragma once

#include <string>
#include <tuple>
#include <vector>

namespace weft {

// A tracepoint, as the ELF note beside it describes it.
struct SiteNote {
  std::string name;
  std::string file;
  unsigned line;
  std::string kind;
  std::vector<std::string> fields;

  bool operator<(const SiteNote& other) const {
    return std::tie(name, file, line, kind, fields) <
           std::tie(other.name, other.file, other.line, other.kind, other.fields);
  }
};

// The tracepoints of an executable, library, object file or archive, sorted by name. Throws if it
// is none of these.
std::vector<SiteNote> read_site_notes(const std::string& path);

}  // namespace weft
