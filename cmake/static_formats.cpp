// Distributions ship no static simdjson, and the agent reads no JSON. With these two defined here,
// the linker leaves the real reader out.

#include "formats/chrome/reader.h"

namespace weft::chrome {

bool is_trace(const PathToOpen&) {
  return false;
}

Traces open_traces(const std::string&, Problems&) {
  return {};
}

}  // namespace weft::chrome
