#include "probe/rseq.h"

#include "ring/rseq_area.h"

namespace weft::probe {

WEFT_SET_AT_LOAD constinit std::ptrdiff_t rseq_offset = 0;

void find_rseq() {
  rseq_offset = ring::find_rseq_area();
}

}  // namespace weft::probe
