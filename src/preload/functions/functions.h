#pragma once

// The library's side of --span-of, which ring/patches.h explains.
namespace weft::preload {

#if defined(__x86_64__)

// Patches what is loaded, and from then on whatever is loaded, if the recorder wants that. Only
// the first call counts.
void patch_functions();

// Ends the spans of the thread's calls, which will not return.
void end_open_calls();

// If this frame is not inside the outermost of the thread's calls, those were left in a way that
// the library did not see, or are a suspended fiber's. They then no longer count as its innermost.
void forget_left_calls(const void* frame);

// Whether a patched function returns there.
bool is_stub(const void* address);
#else
inline bool is_stub(const void* /*address*/) {
  return false;
}

inline void patch_functions() {}
inline void end_open_calls() {}
inline void forget_left_calls(const void* /*frame*/) {}

#endif

}  // namespace weft::preload
