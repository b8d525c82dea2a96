#pragma once

#include <cstdint>

namespace weft::probe {

// When the thread's innermost scoped span began, or 0 if that is not known. A span that finds its
// own time here has seen every span that the thread began after it end in order, so a reader can
// pair it by nesting. Any other end is *crossed*, and carries the time of its begin.
//
// Only the library touches this: a program's code could keep its address while a fiber changes
// threads.
[[gnu::visibility("hidden")]] extern constinit thread_local std::uint64_t innermost_began;

}  // namespace weft::probe
