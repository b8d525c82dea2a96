#include "base/flag.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace weft {

Flag::Flag() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) fail_errno("cannot create an eventfd");
}

void Flag::raise() const {
  ::eventfd_write(fd(), 1);
}

bool Flag::lower() const {
  eventfd_t count = 0;
  return ::eventfd_read(fd(), &count) == 0;
}

bool Flag::is_raised(std::chrono::milliseconds within) const {
  pollfd watched{fd(), POLLIN, 0};
  const auto ms = static_cast<int>(std::min<std::int64_t>(within.count(), INT32_MAX));
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, ms)) > 0;
}

}  // namespace weft
