#pragma once

#include "probe/path.h"

namespace weft::probe {

// Reads a file of /proc, without allocation.
class LineReader {
 public:
  explicit LineReader(const char* path) : file_(open_file(path, O_RDONLY)) {}

  // The next line, cut to fit; null at the end.
  const char* next() {
    std::size_t size = 0;
    for (;;) {
      if (at_ == end_) {
        at_ = 0;
        end_ = syscall(SYS_read, file_.fd, block_, sizeof block_);
        if (end_ <= 0) return nullptr;
      }
      const char c = block_[at_++];
      if (c == '\n') break;
      if (size + 1 < sizeof line_) line_[size++] = c;
    }
    line_[size] = '\0';
    return line_;
  }

 private:
  Descriptor file_;
  char block_[2048];
  char line_[160];
  ssize_t at_ = 0;
  ssize_t end_ = 0;
};

}  // namespace weft::probe
