#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/command.h"
#include "cli/kernel_options.h"
#include "cli/tracecmd_arguments.h"
#include "remote/agent_server.h"
#include "remote/agent_session.h"
#include "remote/tracecmd/agent.h"

namespace weft::cli {
namespace {

class Agent : public Command {
 public:
  Agent() {
    summary = "Be recorded from the host, or from another machine";
    example = "sudo weft agent";
    options = {
        {"-p", "PORT", "The port to listen on (default 823)",
         [this](const std::string& text) {
           port_ = static_cast<std::uint32_t>(parse_number(text, 0, UINT32_MAX - 1));
         }},
        {"-N", "CLIENT",
         "Listen on TCP, unencrypted, and serve only this address (default: vsock, for the host)",
         [this](const std::string& host) {
           if (host.empty() || !client_.empty()) fail_usage("an agent serves one client");
           client_ = host;
         }}};
    add_flag("--stdio", "Serve one recorder on standard input and output, as --via does",
             on_stdio_);
    refused_options = {"-D", "-P", "--debug", "--notimeout", "--verbose"};
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    if (on_stdio_) return serve_stdio() ? 0 : 1;
    const remote::Entrance door(client_);
    remote::run_agent(door, port_.value_or(remote::kAgentPort), [&door](Fd socket) {
      const auto request = remote::tracecmd::take_request(socket);
      if (!request) return remote::serve_recorder(remote::Link(std::move(socket)));
      remote::tracecmd::serve(std::move(socket), *request, door, parse_tracecmd_arguments);
      return true;
    });
    return 0;
  }

 private:
  bool serve_stdio() const {
    if (port_ || !client_.empty()) fail_usage("--stdio does not listen, so it takes no -p or -N");
    if (::isatty(STDIN_FILENO) != 0 || ::isatty(STDOUT_FILENO) != 0) {
      fail_usage(
          "--stdio needs pipes, and has a terminal\n`weft record --via COMMAND` runs it. Leave -t "
          "out of that command.");
    }
    const auto copy_of = [](int fd) { return Fd(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); };
    return remote::serve_recorder({copy_of(STDIN_FILENO), copy_of(STDOUT_FILENO)});
  }

  std::optional<std::uint32_t> port_;
  std::string client_;
  bool on_stdio_ = false;
};

const Registration<Agent> agent_command("agent", 28);

}  // namespace
}  // namespace weft::cli
