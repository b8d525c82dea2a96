#include "live/writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "base/error.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

constexpr long kPatienceNs = 10'000'000;
// Every other signal is the command's. Nothing is missed with this one, since a live session looks
// at the command many times a second.
constexpr int kInterrupt = SIGCHLD;

// A pipe takes this much whole or not at all, so the command's own output cannot land inside a
// line, and giving up leaves no half line.
std::string_view atomic_lines(std::string_view text) {
  if (text.size() <= PIPE_BUF) return text;
  const std::size_t last = text.rfind('\n', PIPE_BUF - 1);
  return text.substr(0, last != text.npos ? last + 1 : PIPE_BUF);
}

}  // namespace

LiveWriter::LiveWriter(int fd) : fd_(fd) {
  struct stat status {};
  if (::fstat(fd, &status) == 0) {
    is_pipe_ = S_ISFIFO(status.st_mode);
    is_file_ = S_ISREG(status.st_mode);
  }
  struct sigaction interrupt {};
  interrupt.sa_handler = [](int) {};
  ::sigaction(kInterrupt, &interrupt, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kInterrupt;
  event._sigev_un._tid = ::gettid();
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) fail_errno("cannot create a timer");
}

LiveWriter::~LiveWriter() {
  ::timer_delete(timer_);
}

void LiveWriter::set_timer(long interval_ns) const {
  const itimerspec times{{0, interval_ns}, {0, interval_ns}};
  if (is_file_) return;
  ::timer_settime(timer_, 0, &times, nullptr);
  sigset_t set{};
  ::sigaddset(&set, kInterrupt);
  ::pthread_sigmask(interval_ns != 0 ? SIG_UNBLOCK : SIG_BLOCK, &set, nullptr);
}

std::size_t LiveWriter::write_some(std::string_view text) {
  const std::int64_t deadline = monotonic_ns() + kPatienceNs;
  std::size_t done = 0;
  int error = 0;
  set_timer(kPatienceNs);
  do {
    const std::string_view piece = is_pipe_ ? atomic_lines(text.substr(done)) : text.substr(done);
    const ssize_t written = ::write(fd_, piece.data(), piece.size());
    error = written < 0 ? errno : 0;
    if (written > 0) done += written;
  } while (error == 0 && done != text.size() && (is_file_ || monotonic_ns() < deadline));
  set_timer(0);
  reader_has_gone_ = error == EPIPE || error == ECONNRESET;
  if (error != 0 && error != EINTR && error != EAGAIN && !reader_has_gone_) {
    throw SystemError(error, "cannot write the output");
  }
  return done;
}

}  // namespace weft
