#pragma once

#include <string>

namespace weft::cli {

// A line for each function of a program or library, which says if --span-of refuses it.
void print_functions(const std::string& binary);

}  // namespace weft::cli
