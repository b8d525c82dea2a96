#pragma once

#include <cstddef>

// glibc 2.35 and later register an area for every thread. Other libcs lack these symbols, and
// under valgrind the size is 0.
extern "C" const std::ptrdiff_t __rseq_offset __attribute__((weak));
extern "C" const unsigned __rseq_size __attribute__((weak));

namespace weft::ring {

// From the thread pointer to the area that libc registered; 0 if there is none.
inline std::ptrdiff_t find_rseq_area() {
  return &__rseq_size != nullptr && __rseq_size != 0 ? __rseq_offset : 0;
}

}  // namespace weft::ring
