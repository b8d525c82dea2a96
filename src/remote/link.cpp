#include "remote/link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/units.h"

namespace weft::remote {
namespace {

void stop_blocking(const Fd& fd) {
  if (::fcntl(fd.get(), F_SETFL, ::fcntl(fd.get(), F_GETFL) | O_NONBLOCK) != 0)
    fail_errno("cannot set up the connection");
}

[[noreturn]] void fail_broken() {
  if (errno == EPIPE || errno == ECONNRESET) fail("{}", kClosed);
  fail_errno("the connection broke");
}

}  // namespace

Link::Link(Fd socket) : Link(std::move(socket), Fd()) {}

Link::Link(Fd in, Fd out)
    : in_(std::move(in)), out_(out ? std::move(out) : Fd(::fcntl(in_.get(), F_DUPFD_CLOEXEC, 0))) {
  stop_blocking(in_);
  stop_blocking(out_);
}

bool wait_for_events(int fd, short events, Timeout timeout, int cancel) {
  pollfd watched[] = {{fd, events, 0}, {cancel, POLLIN, 0}};
  const auto ready = TEMP_FAILURE_RETRY(::poll(watched, 2, static_cast<int>(timeout.count())));
  if (ready < 0) fail_errno("cannot wait for the connection");
  if (watched[1].revents != 0) fail("weft gave up waiting for it");
  return ready != 0;
}

std::size_t Link::read_some(std::span<std::uint8_t> into, Timeout timeout) const {
  if (!wait_for_events(in_.get(), POLLIN, timeout, interruption_.fd())) return 0;
  const ssize_t size = ::read(in_.get(), into.data(), into.size());
  if (size == 0) fail("{}", kClosed);
  if (size < 0 && errno != EAGAIN && errno != EINTR) fail_broken();
  return size < 0 ? 0 : size;
}

void Link::write(std::initializer_list<Bytes> pieces, Timeout timeout) const {
  std::vector<iovec> rest;
  for (const Bytes piece : pieces) {
    if (!piece.empty()) rest.push_back({const_cast<std::uint8_t*>(piece.data()), piece.size()});
  }
  while (!rest.empty()) {
    const ssize_t result = ::writev(out_.get(), rest.data(), static_cast<int>(rest.size()));
    if (result < 0 && errno != EAGAIN && errno != EINTR) fail_broken();
    if (result < 0 && !wait_for_events(out_.get(), POLLOUT, timeout, interruption_.fd()))
      fail("it took no data for {}", format_duration(std::chrono::nanoseconds(timeout).count()));
    for (std::size_t written = result < 0 ? 0 : result; written != 0;) {
      iovec& first = rest.front();
      const std::size_t step = std::min(written, first.iov_len);
      first = {static_cast<std::uint8_t*>(first.iov_base) + step, first.iov_len - step};
      written -= step;
      if (first.iov_len == 0) rest.erase(rest.begin());
    }
  }
}

int connect_within(const Fd& socket, const sockaddr* address, socklen_t address_size,
                   Timeout timeout, int cancel) {
  if (::connect(socket.get(), address, address_size) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  pollfd watched[] = {{socket.get(), POLLOUT, 0}, {cancel, POLLIN, 0}};
  if (TEMP_FAILURE_RETRY(::poll(watched, 2, static_cast<int>(timeout.count()))) <= 0)
    return ETIMEDOUT;
  int code = ECANCELED;
  socklen_t size = sizeof code;
  if (watched[1].revents == 0) ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &size);
  return code;
}

}  // namespace weft::remote
