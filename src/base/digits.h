#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Numbers to text, eight digits at a time and without a branch for each digit. Every function
// returns the end of its text, may scribble past it, and needs kNumberRoom bytes at `at`.
namespace weft {

inline constexpr std::size_t kNumberRoom = 32;

namespace detail {

inline constexpr std::uint64_t kZeroCharacters = 0x3030303030303030;
inline constexpr std::uint64_t kTenToTheEighth = 100'000'000;

// The digits of a value below 10^8, one a byte, the first in the lowest.
inline std::uint64_t decimal_digits(std::uint32_t value) {
  const std::uint64_t fours = value / 10000 | std::uint64_t{value % 10000} << 32;
  const std::uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
  const std::uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
  const std::uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
  return tens | (twos - tens * 10) << 8;
}

// The eight hexadecimal characters of a value, the first in the lowest byte.
inline std::uint64_t hex_characters(std::uint32_t value, bool upper) {
  std::uint64_t nibbles = value;
  nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
  nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
  nibbles = __builtin_bswap64((nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f);
  const std::uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
  return nibbles + kZeroCharacters + letters * (upper ? 'A' - '9' - 1 : 'a' - '9' - 1);
}

inline char* put_last(char* at, std::uint64_t characters, unsigned count) {
  characters >>= 64 - 8 * count;
  if constexpr (std::endian::native == std::endian::big) characters = __builtin_bswap64(characters);
  std::memcpy(at, &characters, sizeof characters);
  return at + count;
}

inline char* put_small(char* at, std::uint32_t value) {
  const std::uint64_t digits = decimal_digits(value);
  const unsigned leading_zeros = std::countr_zero(digits | 1ULL << 56) / 8;
  return put_last(at, digits + kZeroCharacters, 8 - leading_zeros);
}

char* put_large(char* at, std::uint64_t value);

}  // namespace detail

// Exactly `count` digits, 1 to 8, of a value below 10^count.
inline char* put_digits(char* at, std::uint32_t value, unsigned count) {
  return detail::put_last(at, detail::decimal_digits(value) + detail::kZeroCharacters, count);
}

// Exactly nine digits of a value below 10^9: the nanoseconds of a time.
inline char* put_nine_digits(char* at, std::uint32_t value) {
  *at = static_cast<char>('0' + value / detail::kTenToTheEighth);
  return put_digits(at + 1, value % detail::kTenToTheEighth, 8);
}

inline char* put_unsigned(char* at, std::uint64_t value) {
  return value < detail::kTenToTheEighth ? detail::put_small(at, static_cast<std::uint32_t>(value))
                                         : detail::put_large(at, value);
}

inline char* put_signed(char* at, std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  *at = '-';
  return put_unsigned(at + (value < 0), value < 0 ? 0 - bits : bits);
}

// At least `least` digits, 1 to 16, with no prefix.
inline char* put_hex(char* at, std::uint64_t value, unsigned least = 1, bool upper = false) {
  const unsigned needed = (67 - std::countl_zero(value | 1)) / 4;
  const unsigned count = needed > least ? needed : least;
  const std::uint64_t low = detail::hex_characters(static_cast<std::uint32_t>(value), upper);
  if (count <= 8) return detail::put_last(at, low, count);
  at = detail::put_last(at, detail::hex_characters(value >> 32, upper), count - 8);
  return detail::put_last(at, low, 8);
}

}  // namespace weft
