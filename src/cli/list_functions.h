#pragma once

#include <string>

namespace weft::cli {

// A line for each function of a program or library, which says if --span-of refuses it.
// `binary` is its name as it was typed.
void print_functions(const std::string& binary, const std::string& path);

}  // namespace weft::cli
