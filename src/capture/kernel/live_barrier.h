#pragma once

#include <atomic>
#include <cstdint>

#include "base/flag.h"
#include "capture/live_feed.h"
#include "ftrace/pollers.h"

namespace weft {

// Finds times before which the kernel has committed every event.
//
// The kernel stamps and commits an event with preemption off. So after an RCU grace period, which
// membarrier waits for, every event stamped before it is readable, however long an interrupt or a
// hypervisor held up its CPU. Where that call is refused, as with nohz_full, a fixed delay stands
// in for it.
class KernelBarrier {
 public:
  explicit KernelBarrier(const LiveClock& clock);

  // Starts a wait on another thread, unless one is under way. fd() is readable when it has ended.
  void request();
  int fd() const { return done_.fd(); }
  std::int64_t passed();

 private:
  bool wait();

  const LiveClock& clock_;
  Flag wanted_;
  Flag done_;
  bool under_way_ = false;
  std::atomic<std::int64_t> passed_ = 0;
  ftrace::Pollers thread_;
};

}  // namespace weft
