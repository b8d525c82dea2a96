#pragma once

#include <time.h>

#include <cstddef>
#include <string_view>

namespace weft {

// Writes to a standard descriptor, but is never blocked for long. O_NONBLOCK would also reach the
// traced command, which shares the descriptor, so a timer interrupts the call instead.
class LiveWriter {
 public:
  // Use it on the thread that made it.
  explicit LiveWriter(int fd);
  LiveWriter(const LiveWriter&) = delete;
  ~LiveWriter();

  int fd() const { return fd_; }
  // Returns how much was written; less than all if the reader is slow or has gone.
  std::size_t write_some(std::string_view text);
  bool reader_has_gone() const { return reader_has_gone_; }

 private:
  void set_timer(long interval_ns) const;

  const int fd_;
  bool is_pipe_ = false;
  bool is_file_ = false;
  bool reader_has_gone_ = false;
  timer_t timer_{};
};

}  // namespace weft
