#include "cli/tracecmd_arguments.h"

#include "base/error.h"
#include "cli/kernel_options.h"
#include "cli/parser.h"

namespace weft::cli {
namespace {

struct Forwarded : Command {
  Forwarded() {
    add_kernel_options(*this, peer.kernel);
    options.push_back({"-C", "CLOCK", "", [this](const std::string& name) { peer.clock = name; }});
    // These are the recorder's own business, and come along if they follow its -A.
    const auto ignore = [](const std::string&) {};
    options.push_back({"--tsync-interval", "MS", "", ignore});
    options.push_back({"-q,--quiet,--no-fifos,--nofifos", "", "", ignore});
  }

  int run(const std::vector<std::string>&) override { return 0; }

  PeerOptions peer;
};

}  // namespace

PeerOptions parse_tracecmd_arguments(const std::vector<std::string>& arguments) {
  Forwarded command;
  const auto operands = parse_arguments("agent", command, arguments);
  if (!operands || !operands->empty()) fail_usage("an agent takes only options of tracing");
  check_kernel_options(command.peer.kernel, false);
  return command.peer;
}

}  // namespace weft::cli
