#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Quantities as people type and read them. The parsers throw a UsageError that shows the mistake.
namespace weft {

// Times count nanoseconds.
inline constexpr std::int64_t kMillisecond = 1'000'000;
inline constexpr std::int64_t kSecond = 1'000'000'000;

// Sizes count bytes.
inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;

// "64M", "64 MiB", "1.5gb", "4096". Every unit is a power of 1024.
std::uint64_t parse_size(std::string_view text);

// "1.5s", "5 ms", "250us", "2m", "1h", in nanoseconds. A bare number counts seconds.
std::int64_t parse_duration(std::string_view text);

std::string format_size(std::uint64_t bytes);   // "1.5 MiB"
std::string format_duration(std::int64_t ns);   // "31.2 ms"
std::string format_count(std::uint64_t count);  // "1,234,567"

}  // namespace weft
