#pragma once

#include <sys/socket.h>

#include "remote/link.h"

namespace weft::remote {

// Connects a non-blocking socket. Returns 0, or the errno of why it failed. Gives up at once when
// `cancel`, if it is not -1, becomes readable.
int connect_within(const Fd& socket, const sockaddr* address, socklen_t address_size,
                   Timeout timeout, int cancel);

}  // namespace weft::remote
