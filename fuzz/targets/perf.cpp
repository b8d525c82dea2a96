// A perf.data, from a file or a pipe.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  const std::string path = unpack(as_text(data, size), {"perf.data"}) + "/perf.data";
  if (size != 0) read_trace(path, data[size - 1] + size);
  return 0;
}
