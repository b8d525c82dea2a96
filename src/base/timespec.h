#pragma once

#include <cstdint>
#include <ctime>

#include "base/units.h"

namespace weft {

// A file's time may be anything, so it wraps.
inline std::int64_t unix_time_of(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kSecond +
                                   time.tv_nsec);
}

}  // namespace weft
