#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "packaging/manual.h"

namespace weft::packaging {
namespace {

std::string replaced(std::string text, char from, char to) {
  std::replace(text.begin(), text.end(), from, to);
  return text;
}

// The words that an option's value must be one of, with spaces between; empty if it is free.
std::string choices_of(const cli::Option& option) {
  std::string words;
  if (option.value.find('|') == std::string::npos) return words;
  for (const std::string_view word : split(option.value, '|')) {
    const bool is_placeholder = word[0] >= 'A' && word[0] <= 'Z';
    if (!is_placeholder) words.append(words.empty() ? "" : " ").append(word);
  }
  return words;
}

bool takes_a_path(const cli::Option& option) {
  constexpr std::string_view kPaths[] = {"PATH", "TRACE", "OUT", "FILE"};
  return std::find(std::begin(kPaths), std::end(kPaths), option.value) != std::end(kPaths);
}

// For use between single quotes, with `special` characters escaped for zsh's own parsing.
std::string for_zsh(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) result += '\\';
    result += c == '\'' ? "'\\''" : std::string(1, c);
  }
  return result;
}

constexpr std::string_view kBash = R"(# shellcheck shell=bash
_weft() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words=
  case $COMP_CWORD:${{COMP_WORDS[1]}}:$previous in
    1:* | 2:help:*) words="{commands}--help --version" ;;
{cases}  esac
  # With no words, bash completes file names.
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o bashdefault -o default -F _weft weft
)";

constexpr std::string_view kZsh = R"(#compdef weft
if (( CURRENT == 2 )); then
  local -a subcommands=(
{commands}  )
  _describe command subcommands
  return
fi
shift words
(( CURRENT-- ))
case $words[1] in
{cases}esac
)";

}  // namespace

std::string bash_completion(const Commands& commands) {
  std::string names, cases;
  for (const auto& [name, command] : commands) {
    names += name + " ";
    std::string options;
    for (const cli::Option& option : command->options) {
      options += replaced(option.names, ',', ' ') + " ";
      const std::string choices = choices_of(option);
      for (const std::string_view spelling : split(option.names, ',')) {
        if (!choices.empty())
          cases += fmt::format("    *:{}:{}) words=\"{}\" ;;\n", name, spelling, choices);
      }
    }
    cases += fmt::format("    *:{}:*) [[ $word != -* ]] || words=\"{}--help\" ;;\n", name, options);
  }
  return fmt::format(kBash, fmt::arg("commands", names), fmt::arg("cases", cases));
}

std::string zsh_completion(const Commands& commands) {
  std::string names, cases;
  for (const auto& [name, command] : commands) {
    names += fmt::format("    '{}:{}'\n", name, for_zsh(command->summary, "\\"));
    cases += fmt::format("  {}) _arguments -S '--help[List the options]'", name);
    for (const cli::Option& option : command->options) {
      const std::string choices = choices_of(option);
      const std::string action = takes_a_path(option) ? "_files"
                                 : choices.empty()    ? " "
                                                      : "(" + choices + ")";
      const std::string value =
          option.value.empty() ? "" : fmt::format(":{}:{}", for_zsh(option.value, "\\:"), action);
      for (const std::string_view spelling : split(option.names, ','))
        cases +=
            fmt::format(" \\\n    '*{}[{}]{}'", spelling, for_zsh(option.help, "\\[]:"), value);
    }
    cases += command->runs_a_program     ? " '(-)*:: : _normal' ;;\n"
             : command->operands.empty() ? " ;;\n"
                                         : " '*:file:_files' ;;\n";
  }
  return fmt::format(kZsh, fmt::arg("commands", names), fmt::arg("cases", cases));
}

}  // namespace weft::packaging
