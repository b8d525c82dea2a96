#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

// Requests and responses, as the routes see them.
namespace weft::view {

enum class Status : std::uint16_t {
  ok = 200,
  see_other = 303,
  bad_request = 400,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  conflict = 409,
  content_too_large = 413,
  server_error = 500,
};

// Ends a request with this status and message.
class Refusal : public Error {
 public:
  Refusal(Status with, const std::string& message) : Error(message), status(with) {}
  Status status;
};

struct Request {
  std::string path;  // ".." in it is not resolved
  std::map<std::string, std::string, std::less<>> query;

  // These refuse a parameter that is missing or malformed.
  const std::string& text(std::string_view name) const;
  // Rounds a fraction down, and clamps to what sums of a few times can hold.
  std::int64_t number(std::string_view name) const;
  std::int64_t number(std::string_view name, std::int64_t least, std::int64_t most) const;
  // By its `direction`: next or previous.
  bool goes_forwards() const;
};

struct Response {
  Status status = Status::ok;
  std::string_view type = "application/json";
  std::string body;
  std::string location;
};

// Whether a Host header names this machine by no name that another could give it. Any port will do,
// since ssh may forward from another.
bool is_loopback_host(std::string_view host);

Response error_response(Status status, std::string_view message);

}  // namespace weft::view
