#include "formats/ftrace_text/marker.h"

#include "base/numbers.h"
#include "formats/ftrace_text/cursor.h"

namespace weft::ftrace_text {
namespace {

// A name may have bars of its own, so numbers are taken from the end.
std::string_view take_last_part(std::string_view& text) {
  const std::size_t bar = text.rfind('|');
  if (bar == SIZE_MAX) return {};
  return std::exchange(text, text.substr(0, bar)).substr(bar + 1);
}

bool take_cookie(Marker& marker) {
  const Value cookie = imported::number_or_text(take_last_part(marker.name));
  marker.cookie = cookie.as_signed();
  return cookie.type == Value::Type::signed_integer || cookie.type == Value::Type::unsigned_integer;
}

// Chrome adds a category after it.
bool take_counter_value(Marker& marker) {
  for (int tried = 0; tried < 2; ++tried) {
    marker.value = imported::number_or_text(take_last_part(marker.name));
    if (marker.value.type != Value::Type::text) return true;
  }
  return false;
}

void take_track(Marker& marker) {
  Cursor at{marker.name};
  marker.track = at.take_while([](char c) { return c != '|'; });
  at.take("|");
  marker.name = at.rest;
}

}  // namespace

std::optional<Marker> parse_marker(std::string_view message) {
  using Phase = imported::Mark::Phase;
  if (message == "E" || message == "E|") return Marker{Phase::end};
  if (message.size() < 3 || message[1] != '|') return std::nullopt;
  const char letter = message[0];
  Marker marker;
  Cursor at{message.substr(2)};
  if (!at.take_number(marker.pid) || !(at.take("|") || (letter == 'E' && at.rest.empty())))
    return std::nullopt;
  marker.name = at.rest;
  switch (letter) {
    case 'B':
      marker.phase = Phase::begin;
      return marker;
    case 'E':
      return Marker{Phase::end, marker.pid};
    case 'C':
      marker.phase = Phase::counter;
      return take_counter_value(marker) ? std::optional(marker) : std::nullopt;
    case 'S':
    case 'F':
    case 'G':
    case 'H':
      marker.phase = letter == 'S' || letter == 'G' ? Phase::async_begin : Phase::async_end;
      if (!take_cookie(marker)) return std::nullopt;
      if (letter == 'G' || letter == 'H') take_track(marker);
      return marker;
    case 'N':
      take_track(marker);
      return marker;
    case 'I':
      return marker;
    default:
      return std::nullopt;
  }
}

}  // namespace weft::ftrace_text
