#include "remote/via.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr int kPipeSize = 1 << 20;

}  // namespace

bool is_in_foreground() {
  const Fd terminal(::open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC));
  return terminal && ::tcgetpgrp(terminal.get()) == ::getpgrp();
}

// Only the foreground group can prompt. Otherwise a group of its own also keeps it from the signals
// that timeout(1) and service managers send to weft's.
ViaCommand::ViaCommand(const std::string& command, bool has_terminal)
    : shell_(
          {"/bin/sh", "-c", fmt::format("trap '' INT QUIT; {} weft agent --stdio", command)},
          {.input = to_.reader.get(),
           .output = from_.writer.get(),
           .apart = has_terminal ? ProcessOptions::Apart::no : ProcessOptions::Apart::own_group}) {
  ::fcntl(from_.reader.get(), F_SETPIPE_SZ, kPipeSize);
  to_.reader = Fd();
  from_.writer = Fd();
}

ViaCommand::~ViaCommand() {
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (shell_.wait_for(1s)) return;
    shell_.send_signal(signal);
    shell_.send_signal(SIGCONT);
  }
  shell_.wait_for(1s);
}

std::optional<int> ViaCommand::wait_for_status(Timeout timeout) {
  const std::optional<Process::Ending> ending = shell_.wait_for(timeout);
  return ending ? std::optional(ending->status) : std::nullopt;
}

}  // namespace weft::remote
