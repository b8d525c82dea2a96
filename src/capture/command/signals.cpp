#include "capture/command/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {
namespace {

sighandler_t handler_of(int number) {
  struct sigaction action {};
  return ::sigaction(number, nullptr, &action) == 0 ? action.sa_handler : SIG_ERR;
}

}  // namespace

Signals::Signals(bool for_a_command) {
  for (const int number : {SIGINT, SIGTERM}) ::sigaddset(&ending_, number);
  // These stay ignored if they were, as under nohup.
  for (const int number : {SIGHUP, SIGQUIT}) {
    if (handler_of(number) != SIG_IGN) ::sigaddset(&ending_, number);
  }
  sigset_t handled = ending_;
  for (const int number : {SIGCHLD, SIGUSR1}) ::sigaddset(&handled, number);
  // One that has a handler belongs to a sanitizer or a profiler.
  for (int number = 1; for_a_command && number <= SIGRTMAX; ++number) {
    if (handler_of(number) == SIG_DFL || handler_of(number) == SIG_IGN)
      ::sigaddset(&handled, number);
  }
  // A fault that is blocked kills the process, whatever its handler.
  sigset_t faults{};
  for (const int number : {SIGBUS, SIGSEGV, SIGFPE, SIGILL}) {
    ::sigaddset(&faults, number);
    ::sigdelset(&handled, number);
  }
  // Blocked, these become errors of the call that caused them.
  sigset_t blocked = handled;
  for (const int number : {SIGPIPE, SIGXFSZ}) ::sigaddset(&blocked, number);
  // Servers give it a meaning, and it may be sent to the whole process group.
  ::sigaddset(&blocked, SIGUSR2);
  ::sigprocmask(SIG_BLOCK, &blocked, &inherited_mask_);
  ::sigprocmask(SIG_UNBLOCK, &faults, nullptr);

  // With SIGCHLD ignored, the kernel would throw the command's status away.
  const struct sigaction by_default {};
  ::sigaction(SIGCHLD, &by_default, &inherited_sigchld_);
  fd_ = Fd(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) fail_errno("cannot create a signalfd");
}

std::optional<Signals::Received> Signals::next() const {
  for (signalfd_siginfo info{}; ::read(fd(), &info, sizeof info) == sizeof info;) {
    Received signal{.number = static_cast<int>(info.ssi_signo),
                    .from_terminal = info.ssi_code == SI_KERNEL,
                    .sender = static_cast<pid_t>(info.ssi_pid)};
    // weft's own doing, as a write to a closed pipe is.
    if (signal.sender == ::getpid() || (signal.number == SIGXCPU && info.ssi_code == SI_KERNEL))
      continue;
    if (info.ssi_code == SI_QUEUE)
      signal.value = sigval{.sival_ptr = reinterpret_cast<void*>(info.ssi_ptr)};
    return signal;
  }
  return std::nullopt;
}

void Signals::restore() const {
  ::sigaction(SIGCHLD, &inherited_sigchld_, nullptr);
  ::sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

void raise_by_default(int number) {
  sigset_t only{};
  sigset_t mask{};
  ::sigaddset(&only, number);
  const sighandler_t handler = ::signal(number, SIG_DFL);
  ::raise(number);
  ::pthread_sigmask(SIG_UNBLOCK, &only, &mask);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  ::signal(number, handler);
}

}  // namespace weft
