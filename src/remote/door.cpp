#include "remote/door.h"

#include "base/error.h"
#include "remote/vsock.h"

namespace weft::remote {

Door::Door(const std::string& tcp_client) {
  if (!tcp_client.empty()) tcp_.emplace(tcp_client);
}

Fd Door::listen(std::uint32_t port) const {
  if (!tcp_) return listen_on_vsock(port);
  if (port > UINT16_MAX) fail_usage("a TCP port is at most {}, not {}", UINT16_MAX, port);
  return tcp_->listen(port);
}

Fd Door::accept(const Fd& listener) const {
  return tcp_ ? tcp_->accept(listener) : accept_from_host(listener);
}

std::uint32_t Door::port_of(const Fd& listener) const {
  return tcp_ ? tcp_port_of(listener) : vsock_port_of(listener);
}

}  // namespace weft::remote
