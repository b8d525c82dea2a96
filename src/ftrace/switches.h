#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ftrace/session.h"

namespace weft::ftrace {

// The control files through which others can stop a buffer's tracing, or a part of it.
class Switches {
 public:
  // The buffer must be set up in full.
  explicit Switches(const Session::Buffer& buffer);

  const Instance& instance() const { return instance_; }
  // Whether it still has its events, its tracer and its CPUs. Slow, if there are many events.
  bool has_its_settings() const;
  // Whether one of its `traceoff` triggers has stopped it since the last call.
  bool was_triggered();

 private:
  std::string trigger_counts() const;

  Instance instance_;
  std::string events_;
  std::string tracer_;
  std::string cpus_;
  // An event that has a trigger, or is one's target, stays in set_event when it is turned off.
  // These are the `enable` files of such events.
  std::vector<std::string> soft_switches_;
  std::vector<std::string> trigger_files_;
  std::string trigger_counts_;
};

bool is_on(const Instance& instance);

// The time on a buffer's clock. For a clock in nanoseconds it is up to kTimeGrain early.
std::uint64_t time_in(const Instance& instance);
inline constexpr std::uint64_t kTimeGrain = 1000;

// Gives each `traceoff` that has no count one that is never used up. The kernel lowers it whenever
// the trigger stops tracing, which shows even a stop that a `traceon` has already undone.
void count_traceoffs(BufferSettings& settings);

}  // namespace weft::ftrace
