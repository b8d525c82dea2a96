#pragma once

#include <string>

namespace weft {

// Throws an Error unless the disk can take what a killed recorder's kernel buffers still hold.
// Reading empties them, so afterwards it would be too late.
void check_room_for_kernel_buffers(const std::string& spool);

}  // namespace weft
