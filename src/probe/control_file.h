#pragma once

namespace weft::probe {

// Maps the user's control page at `address`, creating it if need be: see ring/control.h.
bool map_control_file(void* address);

}  // namespace weft::probe
