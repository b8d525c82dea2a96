#include "capture/kernel/live_barrier.h"

#include <linux/membarrier.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace weft {
namespace {

constexpr int kFixedDelayMs = 10;

}  // namespace

KernelBarrier::KernelBarrier(const LiveClock& clock) : clock_(clock) {
  thread_.add({.fds = {wanted_.fd()}, .interval = std::chrono::hours(1), .work = [this] {
                 return wait();
               }});
}

bool KernelBarrier::wait() {
  if (!wanted_.lower()) return false;
  const std::int64_t start = clock_.now();
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
    ::poll(nullptr, 0, kFixedDelayMs);
  passed_ = start;
  done_.raise();
  return true;
}

void KernelBarrier::request() {
  if (!std::exchange(under_way_, true)) wanted_.raise();
}

std::int64_t KernelBarrier::passed() {
  if (under_way_ && done_.lower()) under_way_ = false;
  return passed_;
}

}  // namespace weft
