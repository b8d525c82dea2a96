// CTF 2 metadata: JSON fragments, each after a record separator.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = weft::fuzz::as_text(data, size);
  if (text.starts_with('\x1e')) weft::fuzz::read_with_metadata(text);
  return 0;
}
