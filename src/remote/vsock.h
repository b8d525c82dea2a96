#pragma once

#include <cstdint>

#include "remote/link.h"

// vsock, which joins a guest to its host without a network. Every socket is non-blocking.
namespace weft::remote {

// Gives up at once when `cancel`, if it is not -1, becomes readable.
Fd connect_vsock(std::uint32_t cid, std::uint32_t port, Timeout timeout, int cancel = -1);

// With port 0 the kernel chooses.
Fd listen_on_vsock(std::uint32_t port);

// Takes one waiting connection, if it is from the host. A machine that has none is its own, over
// the loopback. Any other, such as one from a guest of this machine, is closed, and the user is
// told.
Fd accept_from_host(const Fd& listener);

std::uint32_t vsock_port_of(const Fd& socket);

}  // namespace weft::remote
