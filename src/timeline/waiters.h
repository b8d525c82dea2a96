#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace weft {

// Threads that wait for a condition on atomics. Those must be sequentially consistent: then either
// a sleeper sees the change, or wake() sees the sleeper.
class Waiters {
 public:
  // Most waits between workers are shorter than falling asleep and being woken.
  static constexpr std::chrono::microseconds kPatience{50};

  template <class Condition>
  void wait_until(const Condition& holds, std::chrono::microseconds patience = kPatience) {
    const auto until = std::chrono::steady_clock::now() + patience;
    do {
      if (holds()) return;
    } while (std::chrono::steady_clock::now() < until);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
  }

  // After a change.
  void wake() {
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace weft
