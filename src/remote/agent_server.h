#pragma once

#include <cstdint>
#include <functional>

#include "capture/command/signals.h"
#include "remote/entrance.h"

namespace weft::remote {

// Takes the signals that have come.
bool was_told_to_end(const Signals& signals);

// Serves each connection that `door` lets in, in a process of its own, until a signal comes. Then
// it has those processes finish. `serve` may throw, and returns whether all went well.
void run_agent(const Entrance& door, std::uint32_t port,
               const std::function<bool(Fd socket)>& serve);

}  // namespace weft::remote
