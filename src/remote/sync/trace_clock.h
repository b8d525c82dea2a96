#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace weft::sync {

// The clock that a machine's events are stamped with. One thread at a time uses it.
class TraceClock {
 public:
  virtual ~TraceClock() = default;

  virtual std::string name() const = 0;  // as ftrace names it
  // Read after all that the thread did before, and before all that it does next.
  virtual std::uint64_t now() = 0;
  // A measured rate gets better as the clock gets older.
  virtual double hertz() = 0;
  // Whether CPUs may disagree about it.
  virtual bool is_per_cpu() const = 0;
};

// A clock that only the kernel can read, such as "local", is read through a private ftrace
// instance. Throws an Error for one that does not tell the time, such as "counter".
std::unique_ptr<TraceClock> open_trace_clock(const std::string& name);

}  // namespace weft::sync
