#pragma once

// The helper library of --preload defines this. So it also learns of the calls that go to a
// program's own copy of libweft.
extern "C" [[gnu::weak, gnu::visibility("default")]] void weft_before_system_call_(
    long number, long first_argument);

namespace weft::probe {

// What syscall() does.
long make_system_call(long number, long a, long b, long c, long d, long e, long f);

// Whether the call puts the thread under seccomp.
bool installs_filter(long number, long first_argument);

}  // namespace weft::probe
