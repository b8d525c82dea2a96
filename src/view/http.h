#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The little of HTTP/1.1 that one page needs: GET, with no body. cpp-httplib is not used, since
// Debian has it only as a shared library that loads OpenSSL at the start of every command.
namespace weft::view {

// The request line and the headers together.
inline constexpr std::size_t kLongestHead = 16 << 10;

enum class Status : std::uint16_t {
  ok = 200,
  see_other = 303,
  bad_request = 400,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  content_too_large = 413,
  head_too_large = 431,
  server_error = 500,
};

// Ends a request with this status and message.
class Refusal : public Error {
 public:
  Refusal(Status with, const std::string& message) : Error(message), status(with) {}
  Status status;
};

struct Request {
  std::string path;  // as it was sent: nothing in it is decoded or resolved
  std::map<std::string, std::string, std::less<>> query;
  std::string host;
  std::optional<std::string> origin;
  bool is_last = false;  // of its connection

  // These refuse a parameter that is missing or malformed.
  const std::string& text(std::string_view name) const;
  // Rounds a fraction down, and clamps to what sums of a few times can hold.
  std::int64_t number(std::string_view name) const;
  std::int64_t number(std::string_view name, std::int64_t least, std::int64_t most) const;
};

struct Response {
  Status status = Status::ok;
  std::string_view type = "application/json";
  std::string body;
  std::string location;
};

// Takes the first request out of what a client has sent, if it is whole. Throws a Refusal.
std::optional<Request> take_request(std::string& received);

// Whether a Host header names this machine by no name that another could give it. Any port will do,
// since ssh may forward from another.
bool is_loopback_host(std::string_view host);

Response error_response(Status status, std::string_view message);
std::string format_response(const Response& response, bool is_last);

}  // namespace weft::view
