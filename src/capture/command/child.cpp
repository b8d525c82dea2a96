#include "capture/command/child.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "capture/command/family.h"
#include "capture/command/lttng.h"
#include "capture/command/preload.h"
#include "ring/segment.h"

namespace weft {
namespace {

// The channel carries one byte to say "go", and back an errno if exec fails.
[[noreturn]] void wait_and_exec(int channel, const std::vector<std::string>& command,
                                const Child::Tracing& tracing, const Account& account,
                                const Signals& signals) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  if (tracing.segment != nullptr) {
    ::setenv(ring::kSegmentVariable, tracing.segment->path().c_str(), 1);
    mark_as_launched();
  }
  int code = account.become() ? 0 : errno;
  char go = 0;
  if (TEMP_FAILURE_RETRY(::read(channel, &go, 1)) != 1) ::_exit(125);
  if (code == 0) {
    if (tracing.segment != nullptr && !tracing.lttng_directory.empty())
      offer_lttng_stand_in(tracing.lttng_directory, command[0]);
    if (tracing.segment != nullptr && !tracing.library.empty())
      offer_helper_library(tracing.library, command[0], *tracing.segment);
    signals.restore();
    ::execvp(words[0], words.data());
    code = errno;
  }
  ::send(channel, &code, sizeof code, MSG_NOSIGNAL);
  ::_exit(127);
}

// Zeros if the child is in no such state.
siginfo_t peek(pid_t child, int state) {
  siginfo_t info{};
  ::waitid(P_PID, child, &info, state | WNOHANG | WNOWAIT);
  return info;
}

}  // namespace

Child::Child(const std::vector<std::string>& command, const Tracing& tracing,
             const Account& account, const Signals& signals)
    : name_(command.front()) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    fail_errno("cannot create a socket pair");
  channel_ = Fd(ends[0]);
  const Fd theirs(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) fail_errno("cannot start {}", name_);
  if (pid_ == 0) {
    channel_ = Fd();
    wait_and_exec(theirs.get(), command, tracing, account, signals);
  }
}

Child::~Child() {
  if (!channel_) return;
  channel_ = Fd();
  ::waitpid(pid_, nullptr, 0);
}

void Child::run() {
  int code = 0;
  ::send(channel_.get(), "", 1, MSG_NOSIGNAL);
  if (TEMP_FAILURE_RETRY(::read(channel_.get(), &code, sizeof code)) == sizeof code) {
    std::string message = SystemError(code, "cannot run " + name_).what();
    if (code == ENOENT && name_.find('/') == std::string::npos &&
        ::access(name_.c_str(), X_OK) == 0)
      message +=
          fmt::format("\nIt is not in PATH. For the one in this directory, type ./{}", name_);
    throw LaunchError(message, code == ENOENT ? 127 : 126);
  }
  channel_ = Fd();
}

void Child::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

std::optional<int> Child::status() {
  int raw = 0;
  if (!status_ && ::waitpid(pid_, &raw, WNOHANG) == pid_) {
    status_ = !WIFSIGNALED(raw)         ? WEXITSTATUS(raw)
              : WTERMSIG(raw) == SIGINT ? kDiedOfSigint
                                        : 128 + WTERMSIG(raw);
  }
  return status_;
}

bool Child::has_exited() const {
  return status_ || peek(pid_, WEXITED).si_pid != 0;
}

int Child::stopped_by() const {
  return status_ ? 0 : peek(pid_, WSTOPPED).si_status;
}

}  // namespace weft
