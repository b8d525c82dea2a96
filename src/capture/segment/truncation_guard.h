#pragma once

#include <cstddef>
#include <cstdint>

namespace weft {

// Whoever owns a segment can cut its file short, and the recorder's next access would be a SIGBUS.
// While this lives, zeros take the mapping's place then, and are found to be damage.
class TruncationGuard {
 public:
  TruncationGuard(std::uint8_t* mapping, std::size_t size);
  TruncationGuard(const TruncationGuard&) = delete;
  ~TruncationGuard();

 private:
  std::uint8_t* mapping_;
};

}  // namespace weft
