#pragma once

#include <cstdint>
#include <optional>

#include "ctf/metadata.h"
#include "event/trace.h"

namespace weft::ctf {

// Rounds down. Up to 2^53 ns it computes in doubles, to print the same times as babeltrace2, at
// most 2 ns from the truth; past that it is exact.
std::uint64_t cycles_to_ns(std::uint64_t cycles, std::uint64_t frequency);

// Nanoseconds from the clock's origin to its value 0; unset if they do not fit.
std::optional<std::int64_t> clock_offset(const ClockClass& clock);

// Turns a stream's clock values into Event::ts. Sums wrap around.
class TimeScale {
 public:
  // `zero` is the own time of the value 0.
  TimeScale(std::uint64_t frequency, std::int64_t zero, const TimeOptions& options);

  std::int64_t operator()(std::uint64_t value) const {
    if (mode_ == Mode::multiply) {
      value = static_cast<std::uint64_t>(
          __int128{static_cast<std::int64_t>(value - origin_)} * mult_ >> (shift_ & 63));
    } else if (mode_ == Mode::divide) {
      value = cycles_to_ns(value, frequency_);
    }
    return static_cast<std::int64_t>(value + offset_);
  }

 private:
  enum class Mode : std::uint8_t { add, multiply, divide };

  Mode mode_ = Mode::add;
  std::uint32_t shift_ = 0;
  std::int64_t mult_ = 1;
  std::uint64_t origin_ = 0;
  std::uint64_t frequency_;
  std::uint64_t offset_;
};

}  // namespace weft::ctf
