#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

// How a command declares itself. Only parser.cpp includes CLI11, which is slow to compile.
namespace weft::cli {

struct Option {
  std::string names;  // "-o,--output"
  std::string value;  // the value's name in the help; empty for a flag
  std::string help;   // empty to leave it out of the help
  // Called for each use, in command-line order. An Error that it throws is put under the option's
  // name, as wrong usage.
  std::function<void(const std::string& value)> apply;
};

class Command {
 public:
  virtual ~Command() = default;

  std::string summary;
  std::string example;
  std::vector<Option> options;
  std::string operands;  // their name in the help, such as "TRACE..."; empty if it takes none
  // The first operand ends the options: the rest is another program's command line.
  bool runs_a_program = false;
  // trace-cmd's options for the same command that weft lacks. They are refused by name.
  std::vector<std::string> refused_options;
  int usage_status = 2;
  int failure_status = 1;

  // The first words of another command, if that is to get this one's whole line.
  virtual std::vector<std::string> stand_in(const std::vector<std::string>& /*arguments*/) const {
    return {};
  }
  // Returns the exit status.
  virtual int run(const std::vector<std::string>& arguments) = 0;

  void add_flag(std::string names, std::string help, bool& flag) {
    options.push_back(
        {std::move(names), "", std::move(help), [&flag](const std::string&) { flag = true; }});
  }
};

struct CommandEntry {
  std::string name;
  int rank;  // the help lists lower ranks first
  std::unique_ptr<Command> (*make)();
};

std::vector<CommandEntry>& all_commands();

// A command's file defines one of these at namespace scope.
template <class Concrete>
struct Registration {
  Registration(const char* name, int rank) {
    all_commands().push_back(
        {name, rank, []() -> std::unique_ptr<Command> { return std::make_unique<Concrete>(); }});
  }
};

}  // namespace weft::cli
