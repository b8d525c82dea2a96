#pragma once

#include <string_view>

#include "base/file.h"

namespace weft {

// An O_PATH descriptor of `path`, as a process finds it whose "/" is the directory `root`: no link
// and no ".." leads out of that. On failure it is empty, and errno says why.
//
// openat2 would do this, but sandboxes refuse it, since a filter cannot read its flags.
Fd find_in_root(int root, std::string_view path);

}  // namespace weft
