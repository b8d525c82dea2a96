#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <string>

namespace weft {

// What went wrong in inputs without stopping the reading. Safe to use from any thread.
class Problems {
 public:
  using Sink = std::function<void(const std::string& message)>;
  explicit Problems(Sink sink) : sink_(std::move(sink)) {}

  // Something odd that costs no event.
  void warn(const std::string& message);
  // An input is damaged or unfinished. The message gives the file and the offset.
  void damaged(const std::string& message);

  bool saw_damage() const { return saw_damage_; }

 private:
  Sink sink_;
  std::mutex mutex_;
  std::set<std::string> told_;
  std::atomic<bool> saw_damage_ = false;
};

}  // namespace weft
