#include "capture/segment/doorbell.h"

#include <unistd.h>

namespace weft {

Doorbell::Doorbell(ring::Header& header, std::function<void()> forward)
    : header_(header), forward_(std::move(forward)) {
  thread_ = std::thread([this] { listen(); });
  listening_.wait(false);
}

Doorbell::~Doorbell() {
  stopping_ = true;
  header_.doorbell = 1;
  ring::futex_wake(header_.doorbell);
  thread_.join();
}

void Doorbell::listen() {
  // A pthread robust mutex would keep its list pointers in the segment, where a program could
  // change them. Here only the futex word is shared.
  robust_head_.list.next = &robust_entry_;
  robust_entry_.next = &robust_head_.list;
  robust_head_.futex_offset =
      static_cast<long>(reinterpret_cast<std::uintptr_t>(&header_.recorder) -
                        reinterpret_cast<std::uintptr_t>(&robust_entry_));
  header_.recorder = ::gettid();
  ::syscall(SYS_set_robust_list, &robust_head_, sizeof robust_head_);
  listening_ = true;
  listening_.notify_one();

  while (!stopping_) {
    ring::futex_wait(header_.doorbell, 0, 1000);
    if (header_.doorbell.exchange(0) != 0) forward_ ? forward_() : rung_.raise();
  }
}

}  // namespace weft
