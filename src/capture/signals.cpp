#include "capture/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {

Signals::Signals() {
  sigset_t handled{};
  for (const int number : {SIGINT, SIGTERM, SIGCHLD, SIGUSR1}) ::sigaddset(&handled, number);
  // These stay ignored if they were, as under nohup.
  for (const int number : {SIGHUP, SIGQUIT}) {
    struct sigaction inherited {};
    if (::sigaction(number, nullptr, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
      ::sigaddset(&handled, number);
  }
  // Blocked, these become errors of the call that caused them.
  sigset_t blocked = handled;
  for (const int number : {SIGPIPE, SIGXFSZ}) ::sigaddset(&blocked, number);
  // Servers give it a meaning, and it may be sent to the whole process group.
  ::sigaddset(&blocked, SIGUSR2);
  ::sigprocmask(SIG_BLOCK, &blocked, &inherited_mask_);

  // With SIGCHLD ignored, the kernel would throw the command's status away.
  const struct sigaction by_default {};
  ::sigaction(SIGCHLD, &by_default, &inherited_sigchld_);
  fd_ = Fd(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) fail_errno("cannot create a signalfd");
}

std::optional<Signals::Received> Signals::next() const {
  signalfd_siginfo info{};
  if (::read(fd(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Received{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

void Signals::restore() const {
  ::sigaction(SIGCHLD, &inherited_sigchld_, nullptr);
  ::sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

}  // namespace weft
