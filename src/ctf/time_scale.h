#pragma once

#include <cstdint>
#include <optional>

#include "clock/shift_table.h"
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
  // `zero` is the own time of the value 0. A stream of no CPU is shifted as the first CPU is.
  TimeScale(std::uint64_t frequency, std::int64_t zero, const TimeOptions& options,
            std::int32_t cpu = kNoCpu);

  [[gnu::always_inline]] std::int64_t operator()(std::uint64_t value) const {
    if (mode_ == Mode::multiply) {
      value = rescaled(value);
    } else if (mode_ == Mode::divide) {
      value = cycles_to_ns(value, frequency_);
    } else if (mode_ == Mode::shift) {
      value = rescaled(static_cast<std::uint64_t>(peer_.to_recorder(PeerTicks{value})));
    }
    return static_cast<std::int64_t>(value + offset_);
  }

  // What is added to a value, if no more is done.
  std::optional<std::uint64_t> plain_offset() const {
    return mode_ == Mode::add ? std::optional(offset_) : std::nullopt;
  }

 private:
  enum class Mode : std::uint8_t { add, multiply, divide, shift };

  std::uint64_t rescaled(std::uint64_t value) const {
    return static_cast<std::uint64_t>(
        __int128{static_cast<std::int64_t>(value - origin_)} * mult_ >> (shift_ & 63));
  }

  Mode mode_ = Mode::add;
  std::uint32_t shift_ = 0;
  std::int64_t mult_ = 1;
  std::uint64_t origin_ = 0;
  std::uint64_t frequency_;
  std::uint64_t offset_;
  mutable CpuShift peer_;  // it remembers where it last looked
};

}  // namespace weft::ctf
