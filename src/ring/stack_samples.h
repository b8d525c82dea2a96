#pragma once

#include <atomic>
#include <cstdint>

// Where a running thread leaves copies of its own stack for the recorder.
//
// This lies in the program's private memory, and the segment has only its address. So the stacks of
// a process can be read by exactly those whom the kernel lets read the process.
namespace weft::ring {

struct StackSample {
  std::uint64_t time;  // on the segment's clock
  std::uint64_t pc;
  std::uint64_t sp;
  std::uint64_t fp;
  std::uint64_t lr;
  // The CPU time since the sample before, as the kernel's ticks count it, and its part in user
  // mode.
  std::uint64_t cpu_ns;
  std::uint64_t user_ns;
  std::uint64_t stack_size;
};

// Sample number n lies at n % kCount. A copy of it is good if `taken` was above n before the copy,
// and below n + kCount after it.
struct StackSamples {
  static constexpr std::uint32_t kMagic = 0x31535477;
  static constexpr std::uint32_t kCount = 8;
  static constexpr std::uint32_t kLargestStack = 32 << 10;

  struct Head {
    std::uint32_t magic;  // 0 while no timer runs
    std::uint32_t vtid;
    std::uint64_t taken;
    StackSample samples[kCount];
  } head;
  std::uint8_t stacks[kCount][kLargestStack];
};
static_assert(sizeof(StackSamples::Head) == 528, "shared layout: change kMagic");

}  // namespace weft::ring
