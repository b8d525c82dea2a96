#include "ctf/time_scale.h"

#include "base/units.h"

namespace weft::ctf {

std::uint64_t cycles_to_ns(std::uint64_t cycles, std::uint64_t frequency) {
  if (frequency == kSecond) return cycles;
  const double ns = 1e9 * static_cast<double>(cycles) / static_cast<double>(frequency);
  if (ns < 0x1p53) return static_cast<std::uint64_t>(ns);
  return static_cast<std::uint64_t>(static_cast<unsigned __int128>(cycles) * kSecond / frequency);
}

std::optional<std::int64_t> clock_offset(const ClockClass& clock) {
  const __int128 frequency = clock.frequency;
  const __int128 cycles = (clock.offset_cycles % frequency + frequency) % frequency;
  const __int128 seconds = clock.offset_seconds + (clock.offset_cycles - cycles) / frequency;
  const __int128 ns =
      seconds * kSecond + cycles_to_ns(static_cast<std::uint64_t>(cycles), clock.frequency);
  if (ns < INT64_MIN || ns > INT64_MAX) return std::nullopt;
  return static_cast<std::int64_t>(ns);
}

TimeScale::TimeScale(std::uint64_t frequency, std::int64_t zero, const TimeOptions& options,
                     std::int32_t cpu)
    : frequency_(frequency), offset_(options.raw ? 0 : options.offset) {
  if (options.raw) return;
  if (options.rescale) {
    if (options.shift != nullptr) peer_ = options.shift->for_cpu(cpu == kNoCpu ? 0 : cpu);
    mode_ = peer_.is_identity() ? Mode::multiply : Mode::shift;
    origin_ = options.rescale->origin;
    mult_ = static_cast<std::int64_t>(options.rescale->mult);
    shift_ = options.rescale->shift;
    return;
  }
  if (frequency != kSecond) mode_ = Mode::divide;
  offset_ += zero;
}

}  // namespace weft::ctf
