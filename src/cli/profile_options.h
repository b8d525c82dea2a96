#pragma once

#include <vector>

#include "analysis/profile_hook.h"
#include "cli/command.h"

namespace weft::cli {

// -H. `hooks` must live as long as the option.
inline Option hook_option(std::vector<Hook>& hooks) {
  return {"-H", "HOOK", "Pair these events: START/END, or START,FIELD[,PID]/END,FIELD[,FLAGS]",
          [&hooks](const std::string& text) { hooks.push_back(parse_hook(text)); }};
}

}  // namespace weft::cli
