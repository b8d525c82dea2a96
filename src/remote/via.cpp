#include "remote/via.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr int kPipeSize = 1 << 20;

// The end to read, and the end to write.
std::pair<Fd, Fd> make_pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace

bool is_in_foreground() {
  const Fd terminal(::open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC));
  return terminal && ::tcgetpgrp(terminal.get()) == ::getpgrp();
}

// Only the foreground group can prompt. Otherwise a group of its own also keeps it from the signals
// that timeout(1) and service managers send to weft's.
ViaCommand::ViaCommand(const std::string& command, bool has_terminal)
    : has_terminal_(has_terminal) {
  auto [its_input, to] = make_pipe();
  auto [from, its_output] = make_pipe();
  ::fcntl(from.get(), F_SETPIPE_SZ, kPipeSize);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, its_input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, its_output.get(), STDOUT_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  const sigset_t none{};
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | (has_terminal_ ? 0 : POSIX_SPAWN_SETPGROUP));
  const std::string script = fmt::format("trap '' INT QUIT; {} weft agent --stdio", command);
  const char* const words[] = {"sh", "-c", script.c_str(), nullptr};
  const int code = ::posix_spawn(&pid_, "/bin/sh", &actions, &attributes,
                                 const_cast<char* const*>(words), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw SystemError(code, "cannot run /bin/sh");
  from_ = std::move(from);
  to_ = std::move(to);
}

ViaCommand::~ViaCommand() {
  const pid_t target = has_terminal_ ? pid_ : -pid_;
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (wait_for_status(1s)) return;
    ::kill(target, signal);
    ::kill(target, SIGCONT);
  }
  wait_for_status(1s);
}

std::optional<int> ViaCommand::wait_for_status(Timeout timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (int status = 0; !status_; std::this_thread::sleep_for(1ms)) {
    if (::waitpid(pid_, &status, WNOHANG) != 0)
      return status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (std::chrono::steady_clock::now() >= deadline) break;
  }
  return status_;
}

}  // namespace weft::remote
