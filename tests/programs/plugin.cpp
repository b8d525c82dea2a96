#include <weft/trace.h>

// Inline, because a static in an inline function can keep a plug-in from unloading.
inline void tick(unsigned n) {
  WEFT_EVENT("test:tick", (writer, 0U), (n, n));
}

extern "C" void run(unsigned n) {
  tick(n);
}
