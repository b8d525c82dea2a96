#pragma once

#include <time.h>

#include <cstdint>

namespace weft::ring {

// A clockid_t, or this for the processor's own counter: the TSC, or arm64's generic timer.
inline constexpr std::int32_t kCycleCounter = -1;

// Unfenced: a fence would double an event's cost.
inline std::uint64_t read_cycles() {
#if defined(__x86_64__)
  std::uint64_t low, high;
  asm volatile("rdtsc" : "=a"(low), "=d"(high) : : "memory");
  return high << 32 | low;
#else
  std::uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
  return ticks;
#endif
}

inline std::uint64_t read_clock(std::int32_t clock) {
  if (clock == kCycleCounter) [[likely]]
    return read_cycles();
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

}  // namespace weft::ring
