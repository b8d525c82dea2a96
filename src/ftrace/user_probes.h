#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "ftrace/changes.h"
#include "ftrace/settings.h"

// A run's uprobes. In tracefs they have systems that no other run uses.
namespace weft::ftrace {

// Defines them, and adds a buffer to the settings that asks for them. They get one of their own,
// since the kernel chooses tasks for a whole buffer.
void define_user_probes(Changes& changes, Settings& settings);

// What a recording calls one of tracefs's systems.
std::string_view shown_system(std::string_view system);

// The threads whose hits are kept; none for all. `command` is 0 if there is none.
std::vector<pid_t> probed_threads(const Settings& settings, pid_t command);

}  // namespace weft::ftrace
