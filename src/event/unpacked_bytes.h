#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft {

// Memory for decompressed events. It is counted, since the smallest batch may keep all of it alive,
// and reading ahead must know when to stop.
class UnpackedBytes {
 public:
  explicit UnpackedBytes(std::size_t size) : bytes_(new std::uint8_t[size]), size_(size) {
    in_use.fetch_add(size_, std::memory_order_relaxed);
  }
  UnpackedBytes(const UnpackedBytes&) = delete;
  UnpackedBytes& operator=(const UnpackedBytes&) = delete;
  ~UnpackedBytes() { in_use.fetch_sub(size_, std::memory_order_relaxed); }

  std::uint8_t* data() const { return bytes_.get(); }
  static std::size_t total() { return in_use.load(std::memory_order_relaxed); }

 private:
  static inline std::atomic<std::size_t> in_use = 0;

  const std::unique_ptr<std::uint8_t[]> bytes_;
  const std::size_t size_;
};

}  // namespace weft
