#pragma once

// The library is in LD_PRELOAD only while a program that can take it starts. It leaves the
// environment at load, and comes back in each exec. So whatever passes the environment on in a way
// that the library does not see merely goes unfollowed.
namespace weft::preload {

void take_out_of_environment();

}  // namespace weft::preload
