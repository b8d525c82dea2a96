#include "output/times.h"

#include <fmt/core.h>

#include <ctime>

namespace weft {

void CalendarClock::move_to(std::int64_t unix_ns) {
  const std::time_t seconds = unix_ns / kSecond - (unix_ns % kSecond < 0);
  second_ = static_cast<std::uint64_t>(seconds) * kSecond;
  std::tm calendar{};
  char text[Snippet::kBlock];
  if (style_ == Style::rfc3339) {
    ::gmtime_r(&seconds, &calendar);
    whole_ = Snippet({text, std::strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.", &calendar)});
  } else {
    ::localtime_r(&seconds, &calendar);
    whole_ = Snippet({text, std::strftime(text, sizeof text, "%H:%M:%S.", &calendar)});
  }
}

std::string CalendarClock::text(std::int64_t unix_ns) {
  char text[kRoom];
  return {text, put(text, unix_ns)};
}

std::string format_time(std::int64_t ts, bool in_nanoseconds) {
  const auto bits = static_cast<std::uint64_t>(ts);
  if (!in_nanoseconds) return std::to_string(ts);
  const std::uint64_t size = ts < 0 ? 0 - bits : bits;
  return fmt::format("{}{}.{:09}", ts < 0 ? "-" : "", size / kSecond, size % kSecond);
}

}  // namespace weft
