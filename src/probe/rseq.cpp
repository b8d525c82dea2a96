#include "probe/rseq.h"

// glibc 2.35 and later register an area for every thread. Other libcs lack these symbols, and
// under valgrind the size is 0.
extern "C" const std::ptrdiff_t __rseq_offset __attribute__((weak));
extern "C" const unsigned __rseq_size __attribute__((weak));

namespace weft::probe {

constinit std::ptrdiff_t rseq_offset = 0;

void find_rseq() {
  if (ring::kHasRseq && &__rseq_size != nullptr && __rseq_size != 0) rseq_offset = __rseq_offset;
}

}  // namespace weft::probe
