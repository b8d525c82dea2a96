#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"

namespace weft::packaging {

struct Named {
  std::string name;
  std::unique_ptr<cli::Command> command;  // with only the options that its help lists
};
using Commands = std::vector<Named>;

std::string overview_page(const Commands& commands);
std::string command_page(const Named& named);

std::string bash_completion(const Commands& commands);
std::string zsh_completion(const Commands& commands);

}  // namespace weft::packaging
