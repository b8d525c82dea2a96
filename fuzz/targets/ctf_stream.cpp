// A CTF trace: metadata, a stream, its index, and a second stream.

#include "fuzz/harness.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

// Most changes to the metadata would get the trace refused, so it is mostly spared.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  using weft::fuzz::kSeparator;
  const std::size_t end = weft::fuzz::as_text(data, size).find(kSeparator);
  std::size_t spared = end == std::string_view::npos || seed % 8 == 0 ? 0 : end + kSeparator.size();
  if (spared >= room) spared = 0;
  return spared + LLVMFuzzerMutate(data + spared, size - spared, room - spared);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  read_trace(unpack(as_text(data, size), {"metadata", "a", "index/a.idx", "b"}), size);
  return 0;
}
