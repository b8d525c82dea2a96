#pragma once

#include <span>
#include <string>

#include "remote/link.h"
#include "remote/tracecmd/messages.h"

namespace weft::remote::tracecmd {

// For an answer that needs no work.
inline constexpr Timeout kPatience{10'000};
// For one that may wait on tracefs: a function tracer takes long to start and to stop.
inline constexpr Timeout kLongPatience{60'000};
// For trace-cmd to set itself up, which has it read every symbol of the kernel several times.
inline constexpr Timeout kSetupPatience{180'000};
// For all of a transfer, which the others limit only by its pauses.
inline constexpr Timeout kLongestStep{600'000};

// One of a session's sockets. A session has one for each CPU, so they share one way to end their
// waits: all throw once `cancel` is readable. Errors speak of the other end as "it".
class Connection {
 public:
  Connection(Fd socket, int cancel);

  int fd() const { return socket_.get(); }
  Fd release() { return std::move(socket_); }

  void send(const Message& message, Timeout timeout = kPatience) const;
  // Whether a message has begun to arrive.
  bool has_input(Timeout within) const;
  // Whether the other end speaks weft's own protocol. It takes nothing from the stream.
  bool is_from_weft(Timeout timeout) const;
  Message receive(Timeout timeout = kPatience);

  // For a connection that carries no messages.
  void write(Bytes bytes, Timeout timeout) const;
  // Does not wait. Nothing at the end of the stream.
  std::optional<std::size_t> read(std::span<std::uint8_t> into) const;
  // Returns when the other machine has all that was written, where the transport can tell.
  void await_delivery() const;

 private:
  bool wait_for(short events, Timeout timeout) const {
    return wait_for_events(fd(), events, timeout, cancel_);
  }

  Fd socket_;
  int cancel_;
  bool is_tcp_;
  std::string input_;
};

}  // namespace weft::remote::tracecmd
