#include "remote/entrance.h"

#include "base/error.h"
#include "remote/vsock.h"

namespace weft::remote {

Entrance::Entrance(const std::string& tcp_client) {
  const bool is_bracketed = tcp_client.starts_with('[') && tcp_client.ends_with(']');
  if (!tcp_client.empty())
    tcp_.emplace(is_bracketed ? tcp_client.substr(1, tcp_client.size() - 2) : tcp_client);
}

Fd Entrance::listen(std::uint32_t port) const {
  if (tcp_ && port > UINT16_MAX) fail_usage("a TCP port is at most {}, not {}", UINT16_MAX, port);
  try {
    return tcp_ ? tcp_->listen(port) : listen_on_vsock(port);
  } catch (const SystemError& error) {
    if (error.code() == EACCES) fail("{}\nUse sudo, or a port from 1024 up with -p.", error.what());
    if (error.code() == EADDRINUSE)
      fail("{}\nEnd the other agent, or choose a port with -p.", error.what());
    throw;
  }
}

Fd Entrance::accept(const Fd& listener) const {
  return tcp_ ? tcp_->accept(listener) : accept_from_host(listener);
}

std::uint32_t Entrance::port_of(const Fd& listener) const {
  return tcp_ ? tcp_port_of(listener) : vsock_port_of(listener);
}

}  // namespace weft::remote
