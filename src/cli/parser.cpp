#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace weft::cli {
namespace {

void declare(CLI::App& app, const Option& option) {
  const auto apply = [&option](const std::string& value) {
    try {
      option.apply(value);
    } catch (const Error& error) {
      fail_usage("{}: {}", split(option.names, ',').back(), error.what());
    }
  };
  CLI::Option* declared =
      option.value.empty() ? app.add_flag_callback(
                                 option.names, [apply] { apply(""); }, option.help)
                           : app.add_option_function<std::string>(option.names, apply, option.help)
                                 ->type_name(option.value);
  declared->trigger_on_parse();
  if (option.help.empty()) declared->group("");
}

[[noreturn]] void refuse_unknown(const std::string& name, const Command& command,
                                 const std::string& word) {
  const std::string option = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
  const auto& refused = command.refused_options;
  if (std::find(refused.begin(), refused.end(), option) != refused.end()) {
    fail_usage("{} is an option of trace-cmd that weft does not have{}\nSee `weft {} --help`.",
               option, option == "-H" ? " here\nGive it to the command that reads the trace." : "",
               name);
  }
  std::vector<std::string> known;
  for (const Option& candidate : command.options) {
    for (const std::string_view spelling : split(candidate.names, ',')) {
      if (spelling.starts_with("--")) known.emplace_back(spelling.substr(2));
    }
  }
  const auto nearest = option.size() > 2 ? nearest_name(option.substr(2), known) : std::nullopt;
  fail_usage("{} has no option {}\n{}See `weft {} --help`.", name, option,
             nearest ? fmt::format("Did you mean --{}? ", *nearest) : "", name);
}

}  // namespace

std::optional<std::vector<std::string>> parse_arguments(const std::string& name, Command& command,
                                                        std::vector<std::string> words) {
  CLI::App app(command.summary, "weft " + name);
  app.allow_extras();
  app.prefix_command(command.runs_a_program);
  if (!command.example.empty()) app.footer("Example:\n  " + command.example);
  for (const Option& option : command.options) declare(app, option);

  app.formatter_fn([&](const CLI::App* self, const std::string&, CLI::AppFormatMode mode) {
    const CLI::Formatter formatter;
    return fmt::format("{}\n\nUsage: weft {} [OPTIONS] {}\n{}\n{}", command.summary, name,
                       command.operands, formatter.make_groups(self, mode),
                       formatter.make_footer(self));
  });

  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (app.remaining().empty()) fail_usage("{}\nSee `weft {} --help`.", error.what(), name);
  }
  // Operands are what CLI11 leaves: as a list option, it would read "[a,b]" as two of them.
  std::vector<std::string> operands;
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!options_ended && word == "--") {
      options_ended = true;
      continue;
    }
    if (!options_ended && word.starts_with('-') && word != "-") refuse_unknown(name, command, word);
    if (command.operands.empty()) {
      fail_usage("{} does not expect \"{}\"\nSee `weft {} --help`.", name, word, name);
    }
    operands.push_back(word);
    options_ended |= command.runs_a_program;
  }
  return operands;
}

}  // namespace weft::cli
