#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "remote/tcp.h"

namespace weft::remote {

// How an agent is reached, and by whom. The same rule holds on every port that it opens.
class Entrance {
 public:
  // TCP, for that machine alone; or, if `tcp_client` is empty, vsock, for the host alone.
  explicit Entrance(const std::string& tcp_client);

  bool is_tcp() const { return tcp_.has_value(); }

  // With port 0 the kernel chooses.
  Fd listen(std::uint32_t port) const;
  // Takes one waiting connection. Nothing if there is none, or if it was refused.
  Fd accept(const Fd& listener) const;
  std::uint32_t port_of(const Fd& listener) const;

 private:
  std::optional<TcpClient> tcp_;
};

}  // namespace weft::remote
