#pragma once

#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {

// Fit for secrets.
template <class Bits>
Bits random_bits() {
  Bits bits{};
  if (TEMP_FAILURE_RETRY(::getrandom(&bits, sizeof bits, 0)) != sizeof bits)
    fail_errno("cannot get random bytes");
  return bits;
}

}  // namespace weft
