// ftrace's text, with atrace's markers.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  read_trace(unpack(as_text(data, size), {"trace.txt"}) + "/trace.txt", size);
  return 0;
}
