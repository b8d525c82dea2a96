#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "event/trace.h"
#include "recording/samples.h"

namespace weft {

// The stacks of a trace whose events carry them. Any thread may ask.
class TraceStacks {
 public:
  // Bytes that stand for an event's stack, and last as long as the trace. Empty if it has none.
  virtual std::string_view stack_of(const Event& event) const = 0;
  // The innermost first.
  virtual std::vector<Frame> frames_of(std::string_view stack) const = 0;

  // Whether some of its events are samples of the time on a CPU.
  virtual bool has_samples() const = 0;
  // At least those that touch a range of times, in order. A chunk's own times are raw.
  virtual void read_samples(const TimeOptions& time, std::int64_t from, std::int64_t to,
                            const std::function<void(const SampleChunk&)>& visit) const = 0;

 protected:
  ~TraceStacks() = default;
};

}  // namespace weft
