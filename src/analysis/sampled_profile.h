#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/stacks.h"
#include "timeline/samples.h"
#include "timeline/selection.h"

namespace weft {

// The time of one function, in the samples. The first two leave out the time in other
// functions of the program's that it called; the runtime libraries' time is their caller's.
struct FunctionTime {
  Frame frame;  // at its heaviest line
  std::int64_t on_cpu_ns = 0;
  std::int64_t off_cpu_ns = 0;
  std::int64_t total_on_cpu_ns = 0;
  std::int64_t total_off_cpu_ns = 0;
};

// Adds up samples by stack.
class SampledProfile {
 public:
  struct Key {
    std::string comm;
    std::string state;  // empty for plain time on the CPU
    bool is_on_cpu;
    std::vector<std::uint32_t> stack;  // places in frames(), the innermost first

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
    auto operator<=>(const Key&) const = default;
  };

  // Those of stored traces, within the selection's times.
  void add(const Timeline& timeline, const Selection& selection);
  // Stored chunks of a live session.
  void add(Bytes chunks, const Scale& scale);

  const std::map<Key, std::int64_t>& stacks() const { return stacks_; }
  const std::vector<Frame>& frames() const { return frames_; }
  // By their own time, the largest first.
  std::vector<FunctionTime> functions() const;

 private:
  // `times` has the time of each of its activities.
  void add(const SampleChunk& chunk, const std::vector<std::int64_t>& times);
  std::size_t own_place(const std::vector<std::uint32_t>& stack) const;

  std::vector<Frame> frames_;
  std::vector<FrameRank> ranks_;  // of those
  std::map<Frame, std::uint32_t> places_;
  std::map<Key, std::int64_t> stacks_;
};

}  // namespace weft
