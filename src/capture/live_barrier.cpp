#include "capture/live_barrier.h"

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {
namespace {

constexpr int kFixedDelayMs = 10;

Fd make_event() {
  Fd fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) fail_errno("cannot create an eventfd");
  return fd;
}

bool take(const Fd& event) {
  eventfd_t count = 0;
  return ::eventfd_read(event.get(), &count) == 0;
}

}  // namespace

KernelBarrier::KernelBarrier(const LiveClock& clock)
    : clock_(clock), wanted_(make_event()), done_(make_event()) {
  thread_.add({.fds = {wanted_.get()}, .interval = std::chrono::hours(1), .work = [this] {
                 return wait();
               }});
}

bool KernelBarrier::wait() {
  if (!take(wanted_)) return false;
  const std::int64_t start = clock_.now();
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
    ::poll(nullptr, 0, kFixedDelayMs);
  passed_ = start;
  ::eventfd_write(done_.get(), 1);
  return true;
}

void KernelBarrier::request() {
  if (!std::exchange(under_way_, true)) ::eventfd_write(wanted_.get(), 1);
}

std::int64_t KernelBarrier::passed() {
  if (under_way_ && take(done_)) under_way_ = false;
  return passed_;
}

}  // namespace weft
