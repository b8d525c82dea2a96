#include "base/digits.h"

namespace weft::detail {

constinit const DigitGroups kDigitGroups = [] {
  DigitGroups groups{};
  for (std::uint32_t value = 0; value < kThousand; ++value) {
    char* padded = groups.padded[value];
    padded[0] = static_cast<char>('0' + value / 100);
    padded[1] = static_cast<char>('0' + value / 10 % 10);
    padded[2] = static_cast<char>('0' + value % 10);
    const int length = 1 + (value >= 10) + (value >= 100);
    for (int i = 0; i < length; ++i) groups.bare[value][i] = padded[3 - length + i];
    groups.bare[value][3] = static_cast<char>(length);
  }
  return groups;
}();

char* put_large(char* at, std::uint64_t value) {
  return put_nine_digits(put_unsigned(at, value / kBillion), value % kBillion);
}

char* put_negative(char* at, std::uint64_t size) {
  *at = '-';
  return put_unsigned(at + 1, size);
}

}  // namespace weft::detail
