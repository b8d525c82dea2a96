#include "capture/command/signal_witness.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

constexpr char kName[] = "witness";
constexpr int kChannel = 0;
constexpr int kLookEveryMs = 50;

void take_name(const std::vector<std::string>& command) {
  ::prctl(PR_SET_NAME, kName);
  std::string line = kName;
  for (const std::string& word : command) line.append(1, '\0').append(word);
  // weft's own arguments end with the command, so there is room.
  line.resize(try_read_file("/proc/self/cmdline").value_or("").size());
  line.copy(program_invocation_name, line.size());
}

// A descriptor or a mapping would keep weft's locks and pipes for a moment after weft was killed.
void let_go_of_files(int channel) {
  ::dup2(channel, kChannel);
  ::closefrom(kChannel + 1);
  const std::string maps = try_read_file("/proc/self/maps").value_or("");
  for (const std::string_view line : split(maps, '\n')) {
    if (line.find(" rw-s ") == std::string_view::npos) continue;
    char* rest = nullptr;
    const std::uintptr_t start = std::strtoul(line.data(), &rest, 16);
    ::munmap(reinterpret_cast<void*>(start), std::strtoul(rest + 1, nullptr, 16) - start);
  }
}

void report(int number) {
  ::send(kChannel, &number, sizeof number, MSG_NOSIGNAL);
}

// Reports its pid when it is ready, and ends when weft does.
[[noreturn]] void bear_witness(pid_t weft) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t blocked{};
  ::sigprocmask(SIG_BLOCK, nullptr, &blocked);
  const int signals = ::signalfd(-1, &blocked, SFD_NONBLOCK);
  if (signals < 0) ::_exit(1);
  report(::getpid());
  for (pid_t stopped = 0;;) {
    pollfd watched[] = {{kChannel, POLLIN, 0}, {signals, POLLIN, 0}};
    const int ready = ::poll(watched, 2, stopped != 0 ? kLookEveryMs : -1);
    if (ready == 0 && process_state(stopped) != 'T') ::kill(weft, SIGCONT);
    if (watched[0].revents != 0 && ::read(kChannel, &stopped, sizeof stopped) <= 0) ::_exit(0);
    for (signalfd_siginfo info{}; ::read(signals, &info, sizeof info) > 0;) {
      if (static_cast<pid_t>(info.ssi_pid) != weft) report(static_cast<int>(info.ssi_signo));
    }
  }
}

}  // namespace

SignalWitness::SignalWitness(const std::vector<std::string>& command) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    fail_errno("cannot create a socket pair");
  channel_ = Fd(ends[0]);
  // A thread of its own leaves the command as the only child that /proc lists for the main thread.
  parent_ = std::thread([&command, theirs = Fd(ends[1]), weft = ::getpid()]() mutable {
    const pid_t pid = ::fork();
    if (pid == 0) {
      let_go_of_files(theirs.get());
      take_name(command);
      bear_witness(weft);
    }
    theirs = Fd();
    siginfo_t ended{};
    if (pid > 0) TEMP_FAILURE_RETRY(::waitid(P_PID, pid, &ended, WEXITED | WNOWAIT));
  });
  if (TEMP_FAILURE_RETRY(::read(fd(), &pid_, sizeof pid_)) <= 0) {
    parent_.join();
    fail("cannot start the process that watches for signals\nCheck `ulimit -u`.");
  }
}

SignalWitness::~SignalWitness() {
  ::kill(pid_, SIGKILL);
  parent_.join();
  ::waitpid(pid_, nullptr, 0);
}

std::optional<int> SignalWitness::next() {
  int number = 0;
  const ssize_t size = ::recv(fd(), &number, sizeof number, MSG_DONTWAIT);
  if (size == 0) channel_ = Fd();
  return size > 0 ? std::optional(number) : std::nullopt;
}

void SignalWitness::wake_us_with(pid_t stopped) const {
  ::send(fd(), &stopped, sizeof stopped, MSG_NOSIGNAL | MSG_DONTWAIT);
}

char process_state(pid_t pid) {
  const std::string stat = read_proc(pid, "stat");
  const std::size_t name_end = stat.rfind(") ");
  return name_end != std::string::npos ? stat[name_end + 2] : 'X';
}

}  // namespace weft
