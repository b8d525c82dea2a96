#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace weft::view {

// Hands values from one thread to another. What bounds it is how many values there are: those who
// use it send their buffers back through a second one.
template <class Value>
class Channel {
 public:
  // Closes a channel however its scope ends, so that nobody waits for a thread that has thrown.
  struct Closer {
    explicit Closer(Channel& closed) : channel(closed) {}
    Closer(const Closer&) = delete;
    Closer& operator=(const Closer&) = delete;
    ~Closer() { channel.close(); }

    Channel& channel;
  };

  explicit Channel(std::size_t count = 0) : values_(count) {}

  void send(Value value) {
    {
      const std::lock_guard lock(mutex_);
      values_.push_back(std::move(value));
    }
    changed_.notify_one();
  }

  // Gives nothing once it is closed and empty.
  std::optional<Value> receive() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !values_.empty() || is_closed_; });
    if (values_.empty()) return std::nullopt;
    Value value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  std::deque<Value> take_all() {
    const std::lock_guard lock(mutex_);
    return std::exchange(values_, {});
  }

  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Value> values_;
  bool is_closed_ = false;
};

}  // namespace weft::view
