#pragma once

#include <string>
#include <string_view>

namespace weft::dat {

// The line that trace-cmd prints for a HOOK option when it opens a file; empty if `hook` is not
// of the form [system:]event,field[,pid]/[system:]event,field[,flags].
std::string announce_hook(std::string_view hook);

}  // namespace weft::dat
