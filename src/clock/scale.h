#pragma once

#include <cstdint>

namespace weft {

// A raw reading of the recorder's clock: cycles, or nanoseconds since the clock's own zero.
enum class Ticks : std::uint64_t {};

// Converts ticks to nanoseconds as trace.dat's TSC2NSEC does: ticks * mult >> shift.
struct Scale {
  std::uint64_t mult = 1;
  std::uint32_t shift = 0;

  // The scale of a counter measured at `hertz`. trace.dat wants mult below 2^31 and shift at most
  // 32, while CTF wants whole hertz. This picks, within 0.2 ppm, the scale that whole hertz express
  // best, so that both kinds of reader print the same times.
  static Scale for_frequency(double hertz);

  std::uint64_t frequency() const;
  std::uint64_t ticks_in(std::int64_t ns) const;

  // Rounds down, also before the origin.
  std::int64_t since(Ticks origin, Ticks time) const {
    const __int128 elapsed = static_cast<__int128>(time) - static_cast<__int128>(origin);
    return static_cast<std::int64_t>(elapsed * static_cast<__int128>(mult) >> shift);
  }

  bool operator==(const Scale&) const = default;
};

}  // namespace weft
