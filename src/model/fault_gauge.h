#pragma once

#include <algorithm>
#include <cstdint>

namespace weft {

// `--kernel` records the faults of one page in 16: those whose address has all these bits. Regions
// tend to begin at round addresses, so the first page would stand for more faults than there were.
inline constexpr std::uint64_t kRecordedPageBits = 0xf000;

// No event marks the end of a page fault. But if the next comes about as soon as a fault can end,
// the thread did little else in between. This knows how soon that is on the traced machine.
class FaultGauge {
 public:
  void add_call(std::uint64_t duration) {
    cheapest_call_ = std::min(cheapest_call_, duration);
    calls_ += calls_ < kEnoughCalls;
  }
  void add_fault(std::uint64_t address) {
    has_every_fault_ |= (address & kRecordedPageBits) != kRecordedPageBits;
  }

  // Whether faults can fill the time until one that was recorded: from the last, or from the end of
  // an interrupt, which leaves the caches cold.
  bool is_filled(std::uint64_t time, bool follows_interrupt) const {
    const std::uint64_t faults = (has_every_fault_ ? 1 : 16) + (follows_interrupt ? 16 : 0);
    const std::uint64_t call = calls_ == kEnoughCalls ? std::min(cheapest_call_, kSlowestCall) : 0;
    return time <= std::max(kLeastFault, kCallsInFault * call) * faults;
  }

 private:
  static constexpr std::uint64_t kLeastFault = 2000;
  // An emulator is slower at both, by about the same factor.
  static constexpr std::uint64_t kCallsInFault = 16;
  static constexpr std::uint64_t kSlowestCall = 3000;
  static constexpr std::uint8_t kEnoughCalls = 32;

  std::uint64_t cheapest_call_ = UINT64_MAX;
  std::uint8_t calls_ = 0;
  bool has_every_fault_ = false;
};

}  // namespace weft
