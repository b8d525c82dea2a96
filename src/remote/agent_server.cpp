#include "remote/agent_server.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "capture/session/machine.h"

namespace weft::remote {
namespace {

constexpr std::size_t kMostSessions = 8;
constexpr std::int64_t kForFinishingNs = 30'000'000'000;

[[noreturn]] void become_session(Fd socket, const std::function<bool(Fd)>& serve) {
  // Nothing may be left tracing if the listener is killed.
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  bool succeeded = false;
  try {
    succeeded = serve(std::move(socket));
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
  ::_exit(succeeded ? 0 : 1);
}

// Reaps the sessions that have ended. Returns whether a signal says to end.
bool take_signals(const Signals& signals, std::set<pid_t>& sessions) {
  const bool must_end = was_told_to_end(signals);
  std::erase_if(sessions, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  return must_end;
}

void end_sessions(const Signals& signals, std::set<pid_t>& sessions) {
  for (const pid_t pid : sessions) ::kill(pid, SIGTERM);
  for (const std::int64_t until = monotonic_ns() + kForFinishingNs;
       !sessions.empty() && monotonic_ns() < until;) {
    pollfd watched{signals.fd(), POLLIN, 0};
    ::poll(&watched, 1, 100);
    take_signals(signals, sessions);
  }
  for (const pid_t pid : sessions) ::kill(pid, SIGKILL);
}

}  // namespace

bool was_told_to_end(const Signals& signals) {
  bool must_end = false;
  while (const std::optional<Signals::Received> signal = signals.next())
    must_end |= signal->number != SIGCHLD && signal->number != SIGUSR1;
  return must_end;
}

void run_agent(const Entrance& door, std::uint32_t port,
               const std::function<bool(Fd socket)>& serve) {
  const Signals signals;
  Fd listener = door.listen(port);
  tell_user(
      door.is_tcp()
          ? fmt::format("listening on TCP port {}\nThe link is not encrypted, and only its address "
                        "shows who the client is. `weft record --via 'ssh HOST'` is safer.",
                        door.port_of(listener))
          : fmt::format("listening for the host on vsock port {}", door.port_of(listener)));
  std::set<pid_t> sessions;
  for (;;) {
    pollfd watched[] = {{signals.fd(), POLLIN, 0}, {listener.get(), POLLIN, 0}};
    ::poll(watched, 2, -1);
    if (take_signals(signals, sessions)) break;
    Fd socket = watched[1].revents != 0 ? door.accept(listener) : Fd();
    if (!socket) continue;
    if (sessions.size() == kMostSessions) {
      tell_user(fmt::format("refused a recorder: {} are being served", kMostSessions));
    } else if (const pid_t pid = ::fork(); pid == 0) {
      listener = Fd();
      become_session(std::move(socket), serve);
    } else if (pid > 0) {
      sessions.insert(pid);
    } else {
      tell_user(SystemError(errno, "cannot start a session").what());
    }
  }
  listener = Fd();
  end_sessions(signals, sessions);
}

}  // namespace weft::remote
