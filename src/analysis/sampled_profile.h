#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/stacks.h"
#include "timeline/samples.h"
#include "timeline/selection.h"

namespace weft {

// The time of one function, in the watcher's samples. The first two leave out the time in other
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
    Stack stack;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
    auto operator<=>(const Key&) const = default;
  };

  // Those of stored traces, within the selection's times.
  void add(const Timeline& timeline, const Selection& selection);
  // Stored chunks of a live session.
  void add(Bytes chunks, const Scale& scale);

  const std::map<Key, std::int64_t>& stacks() const { return stacks_; }
  // By their own time, the largest first.
  std::vector<FunctionTime> functions() const;

 private:
  void add(const Sample& sample, std::int64_t ns);

  std::map<Key, std::int64_t> stacks_;
};

}  // namespace weft
