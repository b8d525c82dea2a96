#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace weft::cli {

// Applies the command's options and returns its operands; returns nothing after printing the help.
// Throws UsageError.
std::optional<std::vector<std::string>> parse_arguments(const std::string& name, Command& command,
                                                        std::vector<std::string> words);

}  // namespace weft::cli
