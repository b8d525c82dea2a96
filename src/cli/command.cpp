#include "cli/command.h"

#include <algorithm>

namespace weft::cli {

std::vector<CommandEntry>& all_commands() {
  static std::vector<CommandEntry> commands;
  std::sort(commands.begin(), commands.end(),
            [](const CommandEntry& a, const CommandEntry& b) { return a.rank < b.rank; });
  return commands;
}

}  // namespace weft::cli
