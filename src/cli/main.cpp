#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/command/child.h"
#include "capture/command/signals.h"
#include "cli/command.h"
#include "cli/parser.h"

namespace weft::cli {
namespace {

void print_overview(std::FILE* to) {
  fmt::print(to, "Usage: weft COMMAND [OPTIONS]\n\n");
  for (const CommandEntry& entry : all_commands()) {
    fmt::print(to, "  {:<9}{}\n", entry.name, entry.make()->summary);
  }
  fmt::print(to, "\n`weft COMMAND --help` lists a command's options.\n");
}

// Reading a mapped file past its new end is a SIGBUS. That comes in the middle of decoding, or of
// a plain copy, so the handler may allocate.
void fail_if_a_file_shrinks(int failure_status) {
  static int status;
  status = failure_status;
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    const auto path = info->si_code > 0 ? file_mapped_at(info->si_addr) : std::nullopt;
    if (!path) return raise_by_default(SIGBUS);
    for (static std::atomic_flag is_told; is_told.test_and_set();) ::pause();
    tell_user(fmt::format(
        "{} was cut short, or became unreadable, while weft was reading it\nTry again when nothing "
        "is writing to it.",
        *path));
    ::_exit(status);
  };
  ::sigaction(SIGBUS, &action, nullptr);
}

int run(std::vector<std::string> words);

int run_command(const CommandEntry& entry, const std::vector<std::string>& words) {
  const std::unique_ptr<Command> command = entry.make();
  fail_if_a_file_shrinks(command->failure_status);
  try {
    const auto operands = parse_arguments(entry.name, *command, words);
    if (!operands) return 0;
    std::vector<std::string> other = command->stand_in(*operands);
    if (other.empty()) {
      const int status = command->run(*operands);
      if (std::fflush(stdout) != 0) fail_errno("cannot write the output");
      return status;
    }
    other.insert(other.end(), words.begin(), words.end());
    return run(other);
  } catch (const UsageError& error) {
    tell_user(error.what());
    return command->usage_status;
  } catch (const std::bad_alloc&) {
    tell_user("out of memory");
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
  return command->failure_status;
}

// What to type in place of a command of trace-cmd or lttng.
constexpr std::pair<std::string_view, std::string_view> kOtherToolsCommands[] = {
    {"convert", "export --format dat"},
    {"split", "export --format dat --from TIME --to TIME"},
    {"snapshot", "save"},
    {"listen", "record -A HOST"},
    {"hist", "report --profile"},
    {"create", "record"},
    {"enable-event", "record -u GLOB"}};

std::string advice_for(const std::string& typed, const std::vector<std::string>& names) {
  for (const auto& [theirs, ours] : kOtherToolsCommands) {
    if (theirs == typed) return fmt::format("The nearest thing is `weft {}`. ", ours);
  }
  const auto nearest = nearest_name(typed, names);
  return nearest ? fmt::format("Did you mean {}? ", *nearest) : "";
}

int run(std::vector<std::string> words) {
  if (words.empty()) {
    print_overview(stderr);
    return 2;
  }
  if (words[0] == "help" && words.size() > 1) words = {words[1], "--help"};
  const std::string& name = words[0];
  if (name == "help" || name == "--help" || name == "-h") {
    print_overview(stdout);
    return 0;
  }
  if (name == "--version") {
    fmt::print("weft {}\n", WEFT_VERSION);
    return 0;
  }
  std::vector<std::string> names;
  for (const CommandEntry& entry : all_commands()) {
    if (entry.name == name) return run_command(entry, {words.begin() + 1, words.end()});
    names.push_back(entry.name);
  }
  tell_user(fmt::format("there is no command \"{}\"\n{}`weft --help` lists the commands.", name,
                        advice_for(name, names)));
  return 2;
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  const int status = weft::cli::run({argv + 1, argv + argc});
  if (status != weft::kDiedOfSigint) return status;
  std::fflush(nullptr);
  weft::raise_by_default(SIGINT);
  return 128 + SIGINT;  // A container's first process does not die of it.
}
