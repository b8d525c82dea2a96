#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "recording/samples.h"

namespace weft {

// The innermost frame first. Inlined calls have frames of their own.
using Stack = std::vector<Frame>;

// Whether it is libc's or the C++ library's, also where that is inlined in the program; or the
// kernel's, in a stack of perf's.
bool is_of_runtime(const Frame& frame);

inline bool has_name(const Frame& frame) {
  return !frame.function.starts_with("0x");
}

// How well a frame stands for the program's own code.
enum class FrameRank : std::uint8_t { own, own_without_name, runtime };
FrameRank rank_of(const Frame& frame);

// The innermost frame that is not the runtime's, and has a name if any such has; or else the
// innermost. The stack must not be empty.
const Frame& own_frame(const Stack& stack);

// Time by stack.
class StackTally {
 public:
  void add(const Stack& stack, std::int64_t ns);

  std::int64_t total() const { return total_; }
  const std::map<Stack, std::int64_t>& stacks() const { return stacks_; }

  // Where most of the time was: the deepest function that holds more than half of it, at its
  // heaviest line, with its callers. Empty if there is no time, or no such function.
  // The second is the time in that function.
  std::pair<Stack, std::int64_t> main_stack() const;

 private:
  std::map<Stack, std::int64_t> stacks_;
  std::int64_t total_ = 0;
};

}  // namespace weft
