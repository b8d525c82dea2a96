#include "remote/tracecmd/connection.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace weft::remote::tracecmd {
namespace {

using Clock = std::chrono::steady_clock;

bool set_option(int socket, int level, int name, int value) {
  return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
}

Timeout left_until(Clock::time_point deadline) {
  return std::max(std::chrono::ceil<Timeout>(deadline - Clock::now()), Timeout{});
}

long seconds(Timeout timeout) {
  return std::chrono::ceil<std::chrono::seconds>(timeout).count();
}

}  // namespace

// The protocol is silent while it records, so only TCP's keep-alive notices a machine that is gone.
Connection::Connection(Fd socket, int cancel)
    : socket_(std::move(socket)),
      cancel_(cancel),
      is_tcp_(set_option(fd(), IPPROTO_TCP, TCP_KEEPIDLE, 10)) {
  if (!is_tcp_) return;
  set_option(fd(), IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(fd(), IPPROTO_TCP, TCP_KEEPCNT, 10);
  set_option(fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
}

void Connection::send(const Message& message, Timeout timeout) const {
  write(bytes_of(encode(message)), timeout);
}

bool Connection::has_input(Timeout within) const {
  return !input_.empty() || wait_for(POLLIN, within);
}

// trace-cmd's messages start with a small big-endian size, and weft's greeting with its name.
bool Connection::is_from_weft(Timeout timeout) const {
  if (!wait_for(POLLIN, timeout)) fail("it said nothing for {} s", seconds(timeout));
  char first = 0;
  if (::recv(fd(), &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1) fail("{}", kClosed);
  return first == 'w';
}

Message Connection::receive(Timeout timeout) {
  for (const auto deadline = Clock::now() + timeout;;) {
    Bytes rest = bytes_of(input_);
    if (std::optional<Message> message = take_message(rest)) {
      input_.erase(0, input_.size() - rest.size());
      return std::move(*message);
    }
    // trace-cmd 3.1.6 writes a message in two parts, and Nagle's algorithm holds the second until
    // the first is acknowledged. Left to itself, the kernel would take 40 ms to do that.
    if (is_tcp_ && !input_.empty()) set_option(fd(), IPPROTO_TCP, TCP_QUICKACK, 1);
    std::uint8_t piece[kLargestMessage];
    const std::optional<std::size_t> size = read(piece);
    if (!size) fail("{}", kClosed);
    input_ += as_text({piece, *size});
    if (*size == 0 && !wait_for(POLLIN, left_until(deadline)))
      fail("it gave no answer in {} s", seconds(timeout));
  }
}

void Connection::write(Bytes bytes, Timeout timeout) const {
  while (!bytes.empty()) {
    const ssize_t size = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (size >= 0) {
      bytes = bytes.subspan(size);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      fail("{}", kClosed);
    } else if (errno != EAGAIN && errno != EINTR) {
      fail_errno("the connection broke");
    } else if (!wait_for(POLLOUT, timeout)) {
      fail("it took no data for {} s", seconds(timeout));
    }
  }
}

std::optional<std::size_t> Connection::read(std::span<std::uint8_t> into) const {
  const ssize_t size = ::recv(fd(), into.data(), into.size(), MSG_DONTWAIT);
  if (size > 0) return size;
  if (size == 0 || errno == ECONNRESET) return std::nullopt;
  if (errno != EAGAIN && errno != EINTR) fail_errno("the connection broke");
  return 0;
}

// All vsocks between two machines share one queue, so nothing overtakes what was written to one.
void Connection::await_delivery() const {
  const auto deadline = Clock::now() + kLongPatience;
  for (int unacknowledged = 0;
       is_tcp_ && ::ioctl(fd(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged != 0;) {
    if (wait_for(0, Timeout{2})) fail("{}", kClosed);
    if (Clock::now() > deadline) fail("it took no data for {} s", seconds(kLongPatience));
  }
}

}  // namespace weft::remote::tracecmd
