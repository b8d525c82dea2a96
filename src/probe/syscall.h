#pragma once

// The helper library of --preload defines this. So it also learns of a seccomp filter that only a
// program's own copy of libweft sees coming.
extern "C" [[gnu::weak, gnu::visibility("default")]] void weft_before_filter_();

namespace weft::probe {

// What syscall() does. It first ends the sampling, if the call calls for that.
long make_system_call(long number, long a, long b, long c, long d, long e, long f);

}  // namespace weft::probe
