#pragma once

#include <span>

#include "recording/peers.h"
#include "timeline/timeline.h"

// Working out a timeline's machines, in the order of the calls.
namespace weft {

inline constexpr std::size_t kNoMachine = SIZE_MAX;

Machine machine_of_peer(PeerRecord record);
// Of one that is not a peer. Traces of one boot are of one machine, and so are those of one name.
std::size_t find_or_add_machine(Timeline& timeline, const std::string& name,
                                const std::string& boot_id);

// Gives a machine to every part that has kNoMachine, which are those outside recordings.
void assign_machines(Timeline& timeline, Problems& problems);

// Once the parts are placed in time. `listed_by` has the input of each machine that a recording
// added, since a peer without events has no part to tell it.
void lay_out_peer_clocks(Timeline& timeline, std::span<const std::size_t> listed_by);

void warn_of_unsynchronised(const Machine& peer, Problems& problems);

}  // namespace weft
