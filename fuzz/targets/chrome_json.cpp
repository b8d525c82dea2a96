// Chrome's JSON.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  read_trace(unpack(as_text(data, size), {"trace.json"}) + "/trace.json", size);
  return 0;
}
