#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <span>
#include <vector>

#include "base/file.h"

namespace weft {

// Bytes that are appended, and later used as one piece. More than a few megabytes go to an unlinked
// file in $TMPDIR.
class Spill {
 public:
  Spill() = default;
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  ~Spill();

  void append(Bytes bytes);
  std::uint64_t size() const { return written_ + buffer_.size(); }
  // Ends the appending. The bytes are aligned for any type, and last as long as this.
  std::span<std::uint8_t> finish();
  // Takes them out of the resident set. They stay readable, so any thread may call it.
  void release_pages() const;

 private:
  void write_buffer();
  void wait_for_writer();

  std::vector<std::uint8_t> buffer_;
  std::vector<std::uint8_t> full_buffer_;  // which `writer_` has
  std::optional<File> file_;
  std::uint64_t written_ = 0;
  void* mapping_ = nullptr;
  // Writing can take as long as making the bytes, so another thread does it. As the last member,
  // it is waited for before the others go.
  std::shared_future<void> writer_;  // shared, so that a failure is thrown every time
};

}  // namespace weft
