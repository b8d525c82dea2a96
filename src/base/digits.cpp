#include "base/digits.h"

namespace weft::detail {

char* put_large(char* at, std::uint64_t value) {
  const std::uint64_t high = value / kTenToTheEighth;
  if (high < kTenToTheEighth) {
    at = put_small(at, static_cast<std::uint32_t>(high));
  } else {
    at = put_small(at, static_cast<std::uint32_t>(high / kTenToTheEighth));
    at = put_digits(at, high % kTenToTheEighth, 8);
  }
  return put_digits(at, value % kTenToTheEighth, 8);
}

}  // namespace weft::detail
