#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "timeline/timeline.h"

namespace weft {

// A time on a timeline as a person typed it: as any format prints it, or with a unit. What it means
// depends on the timeline's clock.
class TypedTime {
 public:
  // Throws a UsageError that shows the mistake.
  explicit TypedTime(std::string_view text);

  // Throws a UsageError if the timeline's clock cannot express it.
  std::int64_t on(const Timeline& timeline) const;

  // It is written as `report` prints a time that is rounded to microseconds.
  bool looks_rounded() const;

 private:
  enum class Form : std::uint8_t { whole_number, duration, time_of_day };

  std::int64_t time_of_day_on(const Timeline& timeline) const;

  std::string text_;  // without a sign
  bool negative_ = false;
  Form form_ = Form::duration;
  std::int64_t value_ = 0;  // the whole number, or else nanoseconds
};

// Nanoseconds or clock counts, as in "-1000", or a duration with its unit.
std::int64_t parse_offset(std::string_view text);

}  // namespace weft
