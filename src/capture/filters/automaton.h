#pragma once

#include <string>
#include <string_view>

// Patterns as tables for ring::automaton_matches(): a traced program can call neither regexec nor
// fnmatch. Each throws an Error that says why, if it has no such table.
namespace weft {

// Of a valid Pattern's text.
std::string automaton_of_expression(std::string_view expression);
std::string automaton_of_glob(std::string_view glob);

}  // namespace weft
