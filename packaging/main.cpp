// weft_manual DIRECTORY: writes the man pages and the shell completions there.

#include "base/error.h"
#include "base/file.h"
#include "packaging/manual.h"

int main(int argc, char** argv) try {
  using namespace weft;
  if (argc != 2) fail("usage: weft_manual DIRECTORY");
  packaging::Commands commands;
  for (const cli::CommandEntry& entry : cli::all_commands()) {
    commands.push_back({entry.name, entry.make()});
    std::erase_if(commands.back().command->options,
                  [](const cli::Option& option) { return option.help.empty(); });
  }

  const std::string directory = argv[1];
  make_directory(directory + "/man1");
  for (const packaging::Named& named : commands)
    replace_file(fmt::format("{}/man1/weft-{}.1", directory, named.name), command_page(named));
  replace_file(directory + "/weft.bash", bash_completion(commands));
  replace_file(directory + "/weft.zsh", zsh_completion(commands));
  replace_file(directory + "/man1/weft.1", overview_page(commands));
} catch (const std::exception& error) {
  weft::tell_user(error.what());
  return 1;
}
