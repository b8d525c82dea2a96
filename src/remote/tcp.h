#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "remote/link.h"

// TCP, with Nagle's algorithm off. Every socket is non-blocking.
namespace weft::remote {

class UnknownHost : public Error {
 public:
  using Error::Error;
};

inline constexpr std::uint16_t kAgentPort = 823;

// Gives up at once when `cancel`, if it is not -1, becomes readable.
Fd connect_tcp(const std::string& host, std::uint16_t port, Timeout timeout, int cancel = -1);

// The one machine that an agent serves, on every port that it opens.
class TcpClient {
 public:
  // A name stands for all the addresses that it has now.
  explicit TcpClient(const std::string& host);

  // With port 0 the kernel chooses. If the client is this machine's loopback, so is the listener.
  Fd listen(std::uint16_t port) const;
  // Takes one waiting connection. Nothing if there is none, or if it is someone else's: that one is
  // closed, and the user is told.
  Fd accept(const Fd& listener) const;

 private:
  std::string host_;
  std::vector<std::string> addresses_;  // numeric, and IPv4 never in its IPv6 form
};

std::uint16_t tcp_port_of(const Fd& socket);

}  // namespace weft::remote
