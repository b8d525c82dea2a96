#include "view/http.h"

#include <algorithm>
#include <cmath>

#include "base/json_writer.h"
#include "base/numbers.h"

namespace weft::view {
namespace {

[[noreturn]] void refuse(const std::string& message) {
  throw Refusal(Status::bad_request, message);
}

}  // namespace

const std::string& Request::text(std::string_view name) const {
  const auto found = query.find(name);
  if (found == query.end()) refuse(fmt::format("the parameter {} is missing", name));
  return found->second;
}

std::int64_t Request::number(std::string_view name) const {
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  const std::string& digits = text(name);
  if (const auto whole = whole_number<std::int64_t>(digits)) {
    return std::clamp(*whole, -kLargest, kLargest);
  }
  const std::optional<double> real = whole_number<double>(digits);
  if (!real || !std::isfinite(*real)) {
    refuse(fmt::format("the parameter {} is not a number", name));
  }
  return static_cast<std::int64_t>(std::clamp(std::floor(*real), -0x1p60, 0x1p60));
}

std::int64_t Request::number(std::string_view name, std::int64_t least, std::int64_t most) const {
  const std::int64_t value = number(name);
  if (value < least || value > most) {
    refuse(fmt::format("the parameter {} must be from {} to {}", name, least, most));
  }
  return value;
}

bool Request::goes_forwards() const {
  const std::string& direction = text("direction");
  if (direction != "next" && direction != "previous")
    refuse("the direction must be next or previous");
  return direction == "next";
}

bool is_loopback_host(std::string_view host) {
  for (const std::string_view name : {"127.0.0.1", "localhost", "[::1]"}) {
    if (!host.starts_with(name)) continue;
    const std::string_view rest = host.substr(name.size());
    return rest.empty() || (rest[0] == ':' && whole_number<std::uint16_t>(rest.substr(1)));
  }
  return false;
}

Response error_response(Status status, std::string_view message) {
  return {.status = status,
          .body = JsonWriter().open('{').member("error", message).close('}').line()};
}

}  // namespace weft::view
