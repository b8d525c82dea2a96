#pragma once

#include <optional>
#include <string>

#include "capture/source.h"

// What other weft commands do to a recording that is not finished.
namespace weft {

// Asks its flight recorder to save, waits, and returns the save's path.
std::string save_recording(const std::string& output);

// Finishes a recording whose recorder was killed. Nothing if it was finished already. The
// totals are those of all the machines.
std::optional<Outcome> recover_recording(const std::string& output);

}  // namespace weft
