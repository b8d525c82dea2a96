#pragma once

#include <string>

#include "event/trace.h"
#include "formats/stacks.h"
#include "model/stacks.h"

// The stacks that ftrace records after an event: the kernel's, and then perhaps the program's.
namespace weft {

// Appends the addresses in a stack event's array, as bytes.
void append_addresses(const Event& event, const Field& callers, std::string& bytes);

// Their frames. Those that the kernel's symbols do not cover, such as a program's, are addresses.
Stack frames_at(std::string_view addresses, const Trace& trace);

// The frames of a stack that came with its event: TraceStacks::stack_of().
Stack carried_frames(std::string_view stack, const TraceStacks& stacks);

}  // namespace weft
