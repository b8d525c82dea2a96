#pragma once

#include <cstdint>
#include <string>

#include "base/text_buffer.h"
#include "base/units.h"

namespace weft {

// Writes Unix times with nine decimals. It works out the calendar only once for each second.
class CalendarClock {
 public:
  enum class Style : std::uint8_t {
    rfc3339,      // 2024-05-01T12:00:00.000000000Z
    time_of_day,  // 14:00:00.000000000, in local time
  };
  static constexpr std::size_t kRoom = 96;

  explicit CalendarClock(Style style) : style_(style) { move_to(0); }

  char* put(char* at, std::int64_t unix_ns) {
    if (static_cast<std::uint64_t>(unix_ns) - second_ >= kSecond) [[unlikely]] {
      move_to(unix_ns);
    }
    at = put_nine_digits(whole_.put(at), static_cast<std::uint64_t>(unix_ns) - second_);
    *at = 'Z';
    return at + (style_ == Style::rfc3339);
  }

  std::string text(std::int64_t unix_ns);

 private:
  void move_to(std::int64_t unix_ns);

  Style style_;
  std::uint64_t second_ = 0;  // the time at which `whole_` begins to hold
  Snippet whole_;
};

// A time as `report -t` prints it, without padding.
std::string format_time(std::int64_t ts, bool in_nanoseconds);

}  // namespace weft
