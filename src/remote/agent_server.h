#pragma once

#include <cstdint>
#include <functional>

#include "remote/door.h"

namespace weft::remote {

// Serves each connection that `door` lets in, in a process of its own, until a signal comes. Then
// it has those processes finish. `serve` may throw, and returns whether all went well.
void run_agent(const Door& door, std::uint32_t port, const std::function<bool(Fd socket)>& serve);

}  // namespace weft::remote
