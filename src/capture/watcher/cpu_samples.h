#pragma once

#include <cstdint>
#include <memory>

#include "capture/segment/segment_file.h"
#include "clock/scale.h"
#include "ring/stack_samples.h"
#include "symbols/address_space.h"

// Two ways to see the stack of a thread that is running.
namespace weft {

struct CpuSample {
  std::uint64_t time;   // in ticks
  std::int64_t cpu_ns;  // that it stands for
  bool was_in_kernel;
  symbols::Registers registers;
  std::vector<std::uint8_t> stack;
};

// The samples that a thread takes of itself. It keeps its last few, so they reach back to before
// the watcher knew that it was slow.
class OwnSamples {
 public:
  OwnSamples(const SegmentFile& segment, pid_t pid, pid_t tid, std::uint32_t vtid)
      : segment_(segment), pid_(pid), tid_(tid), vtid_(vtid) {}

  // Adds the new ones from `since` on. False if the thread takes none, or they cannot be read.
  bool read(std::uint64_t since, std::vector<CpuSample>& samples);
  // The same for the stacks that it keeps of its waits, up to a time.
  void read_waits(std::uint64_t since, std::uint64_t until, std::vector<CpuSample>& samples);

 private:
  bool find(ring::StackSamples::Head& head);
  void copy(std::uint64_t address, const ring::StackSamples::Head& head, std::uint64_t since,
            std::uint64_t until, std::uint64_t& last_time, std::vector<CpuSample>& samples) const;

  const SegmentFile& segment_;
  const pid_t pid_;
  pid_t tid_;  // through which the memory is read: the samples outlast their thread
  const std::uint32_t vtid_;
  std::uint64_t address_ = 0;
  std::uint64_t last_time_ = 0;
  std::uint64_t last_wait_ = 0;
};

// perf's, for a thread that does not sample itself.
class PerfSamples {
 public:
  // Null if perf is refused.
  static std::unique_ptr<PerfSamples> open(pid_t tid);
  PerfSamples(const PerfSamples&) = delete;
  ~PerfSamples();

  // Without privilege, perf drops the samples that fall in the kernel.
  bool sees_kernel() const { return sees_kernel_; }
  void read(std::uint64_t now, const Scale& scale, std::vector<CpuSample>& samples);

 private:
  PerfSamples(void* ring, bool sees_kernel) : ring_(ring), sees_kernel_(sees_kernel) {}

  void* const ring_;  // the event lasts as long as this mapping
  const bool sees_kernel_;
};

// Whether the instruction before `pc`, or the one at it, is a system call.
bool is_at_system_call(pid_t tid, std::uint64_t pc);

}  // namespace weft
