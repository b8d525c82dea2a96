#pragma once

#include <cstddef>

// glibc 2.35 and later register an area for every thread. Where the symbols are sure to exist they
// are not weak, because mold would then drop the dynamic loader that defines them.
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#else
extern "C" const std::ptrdiff_t __rseq_offset __attribute__((weak));
extern "C" const unsigned __rseq_size __attribute__((weak));
#endif

namespace weft::ring {

// From the thread pointer to the area that libc registered; 0 if there is none, as under valgrind.
inline std::ptrdiff_t find_rseq_area() {
#if !__has_include(<sys/rseq.h>)
  if (&__rseq_size == nullptr) return 0;
#endif
  return __rseq_size != 0 ? __rseq_offset : 0;
}

}  // namespace weft::ring
