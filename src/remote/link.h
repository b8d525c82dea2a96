#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "base/flag.h"

namespace weft::remote {

using Timeout = std::chrono::milliseconds;

// The Error at the end of a stream.
inline constexpr std::string_view kClosed = "the connection closed";

// Whether `fd` has one of poll's `events` in time. Throws once `cancel` is readable.
bool wait_for_events(int fd, short events, Timeout timeout, int cancel);

// A stream of bytes in both directions: a socket, or two pipes. One thread may read while another
// writes. Failures are Errors that speak of the other end as "it".
class Link {
 public:
  explicit Link(Fd socket);
  Link(Fd in, Fd out);

  // Returns 0 if nothing came in time. Throws at the end of the stream.
  std::size_t read_some(std::span<std::uint8_t> into, Timeout timeout) const;
  // Throws if the other end takes nothing for `timeout`.
  void write(std::initializer_list<Bytes> pieces, Timeout timeout) const;

  // From any thread: makes every wait throw, now and later.
  void interrupt() const { interruption_.raise(); }

 private:
  Fd in_;
  Fd out_;
  Flag interruption_;
};

// Connects a non-blocking socket. Returns 0, or the errno of why it failed. Gives up at once when
// `cancel`, if it is not -1, becomes readable.
int connect_within(const Fd& socket, const sockaddr* address, socklen_t address_size,
                   Timeout timeout, int cancel);

}  // namespace weft::remote
