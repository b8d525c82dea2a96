#include "remote/socket.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace weft::remote {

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
