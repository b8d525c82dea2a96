#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/flag.h"

namespace weft::ftrace {

// Threads that sleep until a CpuBuffer has filled to its mark. They block all signals.
class Pollers {
 public:
  struct Job {
    std::vector<int> fds;
    // A quiet CPU never reaches its mark, so `work` also runs this often.
    std::chrono::microseconds interval{250'000};
    int priority = 0;            // SCHED_FIFO; 0 for none
    std::function<bool()> work;  // returns whether it found any data
  };

  Pollers() = default;
  ~Pollers() { stop(); }

  void add(Job job);
  // Waits for the threads to end.
  void stop();

  // What the first `work` to throw said. Its thread has ended.
  std::optional<std::string> failure() const;
  void record_failure(std::string message);

 private:
  void run(const Job& job) const;

  Flag stopping_;
  std::vector<std::thread> threads_;
  std::once_flag first_failure_;
  std::string failure_;  // written once, before failed_ is set
  std::atomic<bool> failed_ = false;
};

// Throws the error for a real-time priority that the kernel has refused.
[[noreturn]] void refuse_priority(int code);

}  // namespace weft::ftrace
