#pragma once

#include "probe/rseq.h"

namespace weft::probe {

// What a site knows as its id for one pattern of empty strings; 0 if nothing. Patterns that agree
// in their low 16 bits share an id, which only a printf with more than 15 arguments can notice.
inline std::uint64_t known_id(const weft_site_& site, std::uint32_t empties) {
  if (empties == 0) [[likely]]
    return __atomic_load_n(&site.id, __ATOMIC_ACQUIRE);
  for (const std::uint64_t& slot : site.ids_with_empties) {
    const std::uint64_t id = __atomic_load_n(&slot, __ATOMIC_ACQUIRE) ^ std::uint64_t{empties}
                                                                            << 48;
    if (id >> 48 == 0) return id;
  }
  return 0;
}

// Writes an event that the fast path could not, or counts it as lost. Returns its time, or 0 if
// nothing is recording it. `kind` and `more_text` are as in Shape.
std::uint64_t write_slowly(weft_site_& site, char kind, const char* more_text, Pieces fields,
                           std::size_t size, std::uint32_t empties = 0);

void request_save(std::atomic<std::uint32_t> ring::Header::*requests);

}  // namespace weft::probe
