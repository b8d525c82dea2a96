#pragma once

#include <string>

#include "capture/kernel/setup.h"

// Room on the disk for finishing a spool that has filled it.
namespace weft {

// Sets some aside at the start: for the ending, and for the parts of a trace.dat that are not
// events.
void hold_room(const std::string& spool, const KernelSetup& setup);
void release_room_for_ending(const std::string& spool);
void release_room_for_file(const std::string& spool);

// Removes the newest tenth or so of each CPU's events, and counts them as dropped in `ending`, also
// on the disk. Returns false if there are none.
bool drop_newest_events(const std::string& spool, const KernelSetup& setup, KernelEnding& ending);

// Throws an Error unless the disk can take what a killed recorder's kernel buffers still hold.
// Reading empties them, so afterwards it would be too late.
void check_room_for_kernel_buffers(const std::string& spool);

}  // namespace weft
