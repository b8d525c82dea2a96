#include "ctf/reader.h"

#include "base/error.h"

namespace weft::ctf {

std::vector<std::unique_ptr<Trace>> open_traces(const std::string& path, Problems&) {
  fail("{}: this build cannot read CTF yet", path);
}

}  // namespace weft::ctf
