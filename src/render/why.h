#pragma once

#include <span>
#include <string>

#include "analysis/why.h"

namespace weft {

// One object on one line, with no line end.
std::string explanation_as_json(const Explanation& explanation);

// The answer, and then its evidence. Safe for a terminal.
std::string explanation_as_text(const Explanation& explanation);

// Each one, what their causes have in common, and what limits them all.
std::string explanations_as_text(std::span<const Explanation> explanations);

// Likewise, but with only one of them for each of the commonest causes.
std::string examples_as_text(std::span<const Explanation> explanations);

}  // namespace weft
