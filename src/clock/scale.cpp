#include "clock/scale.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

long double exact_frequency(const Scale& scale) {
  return std::ldexp(1e9L, static_cast<int>(scale.shift)) / static_cast<long double>(scale.mult);
}

long double rounding_error(const Scale& scale) {
  const long double hertz = exact_frequency(scale);
  return std::abs(hertz - std::round(hertz));
}

}  // namespace

Scale Scale::for_frequency(double hertz) {
  constexpr long double kLargestMult = 0x7fff0000;
  int shift = 32;
  while (shift > 0 && std::ldexp(1e9L, shift) / hertz > kLargestMult) --shift;
  const auto nearest = static_cast<std::uint64_t>(std::llround(std::ldexp(1e9L, shift) / hertz));
  Scale best{std::max<std::uint64_t>(nearest, 1), static_cast<std::uint32_t>(shift)};
  for (std::uint64_t step = 1; step <= nearest / 5'000'000; ++step) {
    for (const std::uint64_t mult : {nearest - step, nearest + step}) {
      const Scale candidate{mult, best.shift};
      if (rounding_error(candidate) < rounding_error(best)) best = candidate;
    }
  }
  return best;
}

std::uint64_t Scale::frequency() const {
  return static_cast<std::uint64_t>(std::llround(exact_frequency(*this)));
}

std::uint64_t Scale::ticks_in(std::int64_t ns) const {
  const unsigned __int128 ticks = (static_cast<unsigned __int128>(ns) << shift) / mult;
  return static_cast<std::uint64_t>(std::min<unsigned __int128>(ticks, UINT64_MAX));
}

}  // namespace weft
