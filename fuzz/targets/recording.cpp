// A recording's own files, around a trace of each kind.

#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  read_trace(unpack(as_text(data, size),
                    {"weft.json", "threads.jsonl", "user/metadata", "user/cpu0", "kernel.dat"}),
             size);
  return 0;
}
