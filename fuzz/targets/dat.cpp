// A trace.dat of either version.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  const std::string path = unpack(as_text(data, size), {"trace.dat"}) + "/trace.dat";
  // A change of size spoils the file's offsets, so its last byte picks the way.
  if (size != 0) read_trace(path, data[size - 1] + size);
  return 0;
}
