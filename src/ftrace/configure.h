#pragma once

#include <cstdint>
#include <string>

#include "ftrace/changes.h"
#include "ftrace/events.h"
#include "ftrace/settings.h"

// Turns settings into writes to one instance's control files, and the kernel's refusals into
// messages. Changes are undone last first, so the order of these calls is the order of setting up.
namespace weft::ftrace {

// Turns tracing off, and empties a buffer that others have used of their events and choices.
void make_idle(Changes& changes, const Instance& instance);

void set_clock(Changes& changes, const Instance& instance, const std::string& clock);
// The sizes of the buffer and its sub-buffers, and the CPUs.
void set_shape(Changes& changes, const Instance& instance, const BufferSettings& settings);
// How full a CPU's buffer gets before poll wakes.
void set_wake_percent(Changes& changes, const Instance& instance, int percent);
void set_functions(Changes& changes, const Instance& instance, const BufferSettings& settings);
// The limits of function_graph, which all instances share.
void set_graph_limits(Changes& changes, const Settings& settings);
void set_options(Changes& changes, const Instance& instance, const BufferSettings& settings,
                 bool follow_children);
void set_events(Changes& changes, const Instance& instance, const EventSelection& selection);

// "1ffffffff" as the kernel wants it: "1,ffffffff".
std::string group_cpu_mask(std::string mask);

}  // namespace weft::ftrace
