#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "base/flag.h"
#include "ring/segment.h"

namespace weft {

// Makes the segment's futex something that poll() can wait for. Its thread is also the recorder's
// sign of life: when it ends, for any reason, the kernel marks Header::recorder.
class Doorbell {
 public:
  // With `forward`, its thread calls that at each ring, and fd() stays quiet.
  explicit Doorbell(ring::Header& header, std::function<void()> forward = {});
  ~Doorbell();

  int fd() const { return rung_.fd(); }
  void acknowledge() const { rung_.lower(); }

 private:
  void listen();

  ring::Header& header_;
  std::function<void()> forward_;
  Flag rung_;
  robust_list_head robust_head_{};
  robust_list robust_entry_{};
  std::atomic<bool> listening_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft
