#pragma once

#include "ftrace/instance.h"

namespace weft::ftrace {

// Removes every event's triggers and filter.
void clear_triggers_and_filters(const Instance& instance);

// Empties a buffer, and gives it the settings that it has at boot.
void reset(const Instance& instance);

}  // namespace weft::ftrace
