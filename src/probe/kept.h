#pragma once

#include "probe/thread.h"
#include "ring/writer.h"

// The events of --keep go to rings of their own, which are never overwritten or emptied. A writer
// borrows one for each event. What finds no room there is written like any other event, and so is
// in the recording or counted as lost.
namespace weft::probe {

// The event's time, or 0 if it has to go elsewhere.
std::uint64_t try_to_keep(const SessionUse& session, const ring::Record& record,
                          const Thread& thread);

}  // namespace weft::probe
