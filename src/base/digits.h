#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Numbers to text, several digits at a time. Every function returns the end of its text, may
// scribble past it, and needs kNumberRoom bytes at `at`.
namespace weft {

inline constexpr std::size_t kNumberRoom = 32;

namespace detail {

inline constexpr std::uint64_t kZeroCharacters = 0x3030303030303030;
inline constexpr std::uint32_t kThousand = 1000;
inline constexpr std::uint32_t kMillion = 1'000'000;
inline constexpr std::uint32_t kBillion = 1'000'000'000;

// Numbers below 1000: in `padded` with leading zeros, in `bare` without them and with the length
// in the last byte. Together they take a quarter of a first-level cache.
struct DigitGroups {
  char padded[kThousand][4];
  char bare[kThousand][4];
};
extern const DigitGroups kDigitGroups;

inline char* put_group(char* at, std::uint32_t value) {
  std::memcpy(at, kDigitGroups.padded[value], 4);
  return at + 3;
}

inline char* put_first_group(char* at, std::uint32_t value) {
  const auto length = static_cast<unsigned char>(kDigitGroups.bare[value][3]);
  std::memcpy(at, kDigitGroups.bare[value], 4);
  return at + length;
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

char* put_large(char* at, std::uint64_t value);
char* put_negative(char* at, std::uint64_t size);

}  // namespace detail

// Exactly `count` digits, which is 3, 6 or 9, of a value below 10^count.
inline char* put_digits(char* at, std::uint32_t value, unsigned count) {
  const std::uint32_t thousands = value / detail::kThousand;
  const std::uint32_t millions = count > 6 ? value / detail::kMillion : 0;
  if (count > 6) at = detail::put_group(at, millions);
  if (count > 3) at = detail::put_group(at, thousands - millions * detail::kThousand);
  return detail::put_group(at, value - thousands * detail::kThousand);
}

inline char* put_nine_digits(char* at, std::uint32_t value) {
  return put_digits(at, value, 9);
}

inline char* put_unsigned(char* at, std::uint64_t value) {
  using namespace detail;
  const auto low = static_cast<std::uint32_t>(value);
  if (value < kThousand) return put_first_group(at, low);
  if (value >= kBillion) return put_large(at, value);
  const std::uint32_t thousands = low / kThousand;
  if (value < kMillion) {
    at = put_first_group(at, thousands);
  } else {
    at = put_first_group(at, low / kMillion);
    at = put_group(at, thousands - low / kMillion * kThousand);
  }
  return put_group(at, low - thousands * kThousand);
}

inline char* put_signed(char* at, std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  if (value >= 0) [[likely]] {
    return put_unsigned(at, bits);
  }
  return detail::put_negative(at, 0 - bits);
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
