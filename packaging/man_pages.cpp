#include <fmt/core.h>

#include <cctype>

#include "base/text.h"
#include "packaging/manual.h"

namespace weft::packaging {
namespace {

// One line of text. Quotes and dashes stay ASCII, so that an example can be pasted.
std::string roff(std::string_view text) {
  std::string line = "\\&";
  for (const char c : text) {
    if (c == '-') {
      line += "\\-";
    } else if (c == '\\' || c == '\'' || c == '`' || c == '"' || c == '^' || c == '~') {
      line += fmt::format("\\[char{}]", int{c});
    } else {
      line += c;
    }
  }
  return line;
}

std::string heading(const std::string& name, std::string summary) {
  summary[0] = static_cast<char>(std::tolower(summary[0]));
  return fmt::format(".TH {0} 1 \"\" \"weft {1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n", name,
                     WEFT_VERSION, roff(summary).substr(2));
}

constexpr std::string_view kWholeManual =
    "The whole manual is in\n.IR share/doc/weft ,\nunder the prefix where weft is installed.\n";

}  // namespace

std::string overview_page(const Commands& commands) {
  std::string page = heading("weft", "Trace programs, the kernel and guests on one timeline");
  page += R"(.SH SYNOPSIS
.B weft
.IR COMMAND " [" OPTIONS ]
.br
.B weft \-\-version
.SH DESCRIPTION
weft records what a program, its kernel, its host and its peers did, and says where the time went.
It reads and writes CTF and trace.dat.
Every event is either in the trace or counted as lost.
.SH COMMANDS
)";
  for (const auto& [name, command] : commands)
    page += fmt::format(".TP\n.BR weft\\-{} (1)\n{}\n", name, roff(command->summary));
  page += R"(.SH EXIT STATUS
A command that runs a program exits with its status, with 126 or 127 if it could not be run,
and with 125 if weft failed.
The others exit with 0 on success, 1 on failure, 2 on wrong usage,
and 3 if an input was damaged or unfinished and all that was intact was read.
With
.BR \-\-strict ,
a lost event gives 4.
With
.BR \-\-fail\-over ,
.B weft compare
exits with 5 if a span got slower.
.SH SEE ALSO
)";
  return page.append(kWholeManual);
}

std::string command_page(const Named& named) {
  const cli::Command& command = *named.command;
  std::string page = heading("weft-" + named.name, command.summary);
  page += fmt::format(".SH SYNOPSIS\n.B weft {}\n{}\n", named.name,
                      roff(trim("[OPTIONS] " + command.operands)));
  if (!command.options.empty()) page += ".SH OPTIONS\n";
  for (const cli::Option& option : command.options) {
    std::string names;
    for (const std::string_view name : split(option.names, ','))
      names += fmt::format("{}\\fB{}\\fR", names.empty() ? "" : ", ", roff(name));
    page += fmt::format(".TP\n{} \\fI{}\\fR\n{}\n", names, roff(option.value), roff(option.help));
  }
  page += ".SH EXAMPLE\n";
  for (const std::string_view line : split(command.example, '\n'))
    page += roff(trim(line)) + "\n.br\n";
  return page.append(".SH SEE ALSO\n.BR weft (1).\n").append(kWholeManual);
}

}  // namespace weft::packaging
