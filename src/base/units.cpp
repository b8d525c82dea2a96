#include "base/units.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <limits>

#include "base/error.h"
#include "base/text.h"

namespace weft {
namespace {

struct Unit {
  std::string_view spellings;  // lower case, separated by '|'
  std::uint64_t factor;
};

// Exact decimal arithmetic: a double cannot hold a Unix time in nanoseconds.
std::uint64_t parse_quantity(std::string_view typed, std::initializer_list<Unit> units,
                             std::string_view expected) {
  const std::string_view text = trim(typed);
  const auto refuse = [&](std::size_t at, std::string_view problem) {
    fail_usage("{}: expected {}\n{}\n{:>{}}", problem, expected, text, "^", at + 1);
  };
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
  unsigned __int128 digits = 0;
  std::uint64_t divisor = 1;
  bool in_fraction = false;
  bool has_digit = false;
  std::size_t at = 0;
  for (; at < text.size(); ++at) {
    if (text[at] == '.' && !in_fraction) {
      in_fraction = true;
    } else if (text[at] < '0' || text[at] > '9') {
      break;
    } else if (divisor < 1'000'000'000) {
      has_digit = true;
      digits = digits * 10 + (text[at] - '0');
      if (in_fraction) divisor *= 10;
      if (digits / divisor > kLargest) refuse(0, "too large");
    }
  }
  if (!has_digit) refuse(0, "no number");

  std::string typed_unit(trim(text.substr(at)));
  for (char& c : typed_unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const Unit* unit = std::find_if(units.begin(), units.end(), [&](const Unit& candidate) {
    const auto spellings = split(candidate.spellings, '|');
    return std::find(spellings.begin(), spellings.end(), typed_unit) != spellings.end();
  });
  if (unit == units.end()) refuse(text.size() - typed_unit.size(), "unknown unit");
  const unsigned __int128 value =
      digits / divisor * unit->factor + digits % divisor * unit->factor / divisor;
  if (value > kLargest) refuse(0, "too large");
  return static_cast<std::uint64_t>(value);
}

std::string three_digits(double value, std::string_view unit) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f} {}", value, size < 9.995 ? 2 : size < 99.95 ? 1 : 0, unit);
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  return parse_quantity(text,
                        {{"|b|bytes", 1},
                         {"k|kb|ki|kib", 1ULL << 10},
                         {"m|mb|mi|mib", 1ULL << 20},
                         {"g|gb|gi|gib", 1ULL << 30},
                         {"t|tb|ti|tib", 1ULL << 40}},
                        "a size such as 512K, 64M or 1.5G");
}

std::int64_t parse_duration(std::string_view text) {
  return static_cast<std::int64_t>(parse_quantity(text,
                                                  {{"ns|nsec", 1},
                                                   {"us|usec|µs|μs", 1000},
                                                   {"ms|msec", kMillisecond},
                                                   {"|s|sec|secs|second|seconds", kSecond},
                                                   {"m|min|mins|minute|minutes", 60 * kSecond},
                                                   {"h|hr|hour|hours", 3600 * kSecond},
                                                   {"d|day|days", 86400 * kSecond}},
                                                  "a time such as 250us, 5ms, 1.5s or 2m"));
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    value /= 1024;
    if (value < 1024) return three_digits(value, unit);
  }
  return three_digits(value / 1024, "TiB");
}

std::string format_duration(std::int64_t ns) {
  if (ns > -1000 && ns < 1000) return fmt::format("{} ns", ns);
  double value = static_cast<double>(ns);
  for (const char* unit : {"us", "ms"}) {
    value /= 1000;
    if (std::abs(value) < 999.5) return three_digits(value, unit);
  }
  return three_digits(value / 1000, "s");
}

std::string format_count(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
  return text;
}

}  // namespace weft
