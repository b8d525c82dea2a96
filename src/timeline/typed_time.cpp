#include "timeline/typed_time.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "timeline/placement.h"

namespace weft {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_whole_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

// Removes a sign, and returns whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::int64_t parse_whole_number(std::string_view text) {
  return parse_duration(std::string(text) + "ns");
}

std::int64_t parse_time_of_day(std::string_view text) {
  const std::vector<std::string_view> pieces = split(text, ':');
  const auto is_below = [](std::string_view digits, std::int64_t limit) {
    return digits.size() <= 2 && is_whole_number(digits) && parse_whole_number(digits) < limit;
  };
  if (pieces.size() != 3 || !is_below(pieces[0], 24) || !is_below(pieces[1], 60) ||
      !is_below(split(pieces[2], '.')[0], 60)) {
    fail_usage("\"{}\" is not a time of day such as 14:05:59.25", text);
  }
  return (parse_whole_number(pieces[0]) * 60 + parse_whole_number(pieces[1])) * 60 * kSecond +
         parse_duration(pieces[2]);
}

// From a Unix time to a time of that day, or of the next if that would be long before it.
std::int64_t distance_to_time_of_day(std::int64_t wall, std::int64_t time_of_day) {
  constexpr std::int64_t kHalfADay = 12 * 3600;
  const std::time_t first = wall / kSecond;
  std::tm day{};
  ::localtime_r(&first, &day);
  const auto seconds = static_cast<int>(time_of_day / kSecond);
  const int ahead = seconds - (day.tm_hour * 3600 + day.tm_min * 60 + day.tm_sec);
  if (ahead < -kHalfADay) ++day.tm_mday;
  day.tm_hour = seconds / 3600;
  day.tm_min = seconds / 60 % 60;
  day.tm_sec = seconds % 60;
  day.tm_isdst = -1;
  const auto whole = static_cast<std::uint64_t>(std::mktime(&day)) * kSecond;
  return wrapping_difference(static_cast<std::int64_t>(whole + time_of_day % kSecond), wall);
}

}  // namespace

TypedTime::TypedTime(std::string_view text) {
  // A time that is copied from a line may bring its punctuation along.
  text = trim(text);
  if (text.ends_with(':')) text.remove_suffix(1);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.find(':') != std::string_view::npos) {
    form_ = Form::time_of_day;
    value_ = parse_time_of_day(text);
  } else {
    negative_ = take_sign(text);
    if (is_whole_number(text)) form_ = Form::whole_number;
    value_ = form_ == Form::whole_number ? parse_whole_number(text) : parse_duration(text);
  }
  text_ = text;
}

bool TypedTime::looks_rounded() const {
  const std::vector<std::string_view> pieces = split(text_, '.');
  return pieces.size() == 2 && is_whole_number(pieces[0]) && is_whole_number(pieces[1]) &&
         pieces[1].size() == 6;
}

// Between two steps the wall clock is steady. The time lies in the first such stretch that has it,
// at the step that skipped it, or else before the trace.
std::int64_t TypedTime::time_of_day_on(const Timeline& timeline) const {
  const Part none;
  const Part& part = timeline.parts.empty() ? none : timeline.parts[0];
  std::int64_t start = timeline.first_time().value_or(0);
  const auto from = [&](std::int64_t ts) {
    return wrapping_sum(ts, distance_to_time_of_day(part.wall_at(ts), value_));
  };
  const std::int64_t by_first_clock = from(start);
  std::int64_t time = by_first_clock;
  for (const WallStep& step : part.wall_steps) {
    if (step.ts <= start) continue;
    if (start <= time && time < step.ts) return time;
    const std::int64_t after = from(step.ts);
    if (after < step.ts && step.ts <= time) return step.ts;
    start = step.ts;
    time = after;
  }
  return time >= start ? time : by_first_clock;
}

std::int64_t TypedTime::on(const Timeline& timeline) const {
  const bool counts =
      !timeline.parts.empty() && std::none_of(timeline.parts.begin(), timeline.parts.end(),
                                              [](const Part& part) { return part.in_nanoseconds; });
  if (counts && form_ != Form::whole_number && !text_.ends_with("ns")) {
    fail_usage("\"{}\" is a time, but this trace's clock is a bare count\nGive a whole number.",
               text_);
  }
  if (form_ == Form::time_of_day) return time_of_day_on(timeline);
  std::int64_t value = value_;
  if (form_ == Form::whole_number && !counts) {
    if (value > INT64_MAX / kSecond) {
      fail_usage("{0} seconds is too large a time\nFor nanoseconds, write {0}ns.", text_);
    }
    value *= kSecond;
  }
  return negative_ ? -value : value;
}

std::int64_t parse_offset(std::string_view text) {
  text = trim(text);
  const bool negative = take_sign(text);
  const std::int64_t size = is_whole_number(text) ? parse_whole_number(text) : parse_duration(text);
  return negative ? -size : size;
}

}  // namespace weft
