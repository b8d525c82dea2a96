#pragma once

#include <time.h>

#include <cstdint>

namespace weft::ring {

// A clockid_t, or this for the processor's cycle counter.
inline constexpr std::int32_t kCycleCounter = -1;

#if defined(__x86_64__)
inline constexpr bool kHasCycleCounter = true;

// Unfenced: a fence would double an event's cost.
inline std::uint64_t read_cycles() {
  std::uint64_t low, high;
  asm volatile("rdtsc" : "=a"(low), "=d"(high) : : "memory");
  return high << 32 | low;
}
#else
inline constexpr bool kHasCycleCounter = false;

inline std::uint64_t read_cycles() {
  __builtin_trap();
}
#endif

inline std::uint64_t read_clock(std::int32_t clock) {
  if (clock == kCycleCounter) [[likely]]
    return read_cycles();
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

}  // namespace weft::ring
