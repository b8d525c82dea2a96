#include "clock/scale.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>

namespace weft {
namespace {

RC_GTEST_PROP(Scale, SuitsTraceDatAndAgreesWithWholeHertz, ()) {
  const double hertz = *rc::gen::inRange<std::int64_t>(1'000'000'000, 6'000'000'000);
  const Scale scale = Scale::for_frequency(hertz);
  RC_ASSERT(scale.mult < 1ULL << 31 && scale.shift <= 32U);
  RC_ASSERT(std::abs(static_cast<double>(scale.frequency()) / hertz - 1) < 2.1e-7);

  // Ten seconds' worth, from an origin that a double could not hold.
  const Ticks origin{(1ULL << 63) + 12345};
  const Ticks later{static_cast<std::uint64_t>(origin) + 10 * scale.frequency()};
  RC_ASSERT(std::abs(scale.since(origin, later) - 10'000'000'000) <= 5);
  RC_ASSERT(std::abs(scale.since(later, origin) + scale.since(origin, later)) <= 1);
  RC_ASSERT(std::abs(scale.since(Ticks{0}, Ticks{scale.ticks_in(5'000'000)}) - 5'000'000) <= 1);
}

}  // namespace
}  // namespace weft
