#include "view/http.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/escape.h"
#include "base/text.h"

namespace weft::view {
namespace {

constexpr std::string_view kCommonHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cache-Control: no-store\r\n";

[[noreturn]] void refuse(const std::string& message) {
  throw Refusal(Status::bad_request, message);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

template <class Number, class... Base>
bool parse_whole(std::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return error == std::errc() && end == text.end();
}

std::string decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<std::uint8_t>(text[at] == '+' ? ' ' : text[at]);
    if (text[at] == '%') {
      if (at + 2 >= text.size() || !parse_whole(text.substr(at + 1, 2), byte, 16) || byte == 0) {
        refuse("the query has a bad % escape");
      }
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

void parse_request_line(std::string_view line, Request& request) {
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() != 3 || !words[1].starts_with('/') ||
      (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) {
    refuse("this is not an HTTP/1.1 request");
  }
  if (words[0] != "GET") throw Refusal(Status::method_not_allowed, "only GET is served");
  request.is_last = words[2] == "HTTP/1.0";
  const std::size_t mark = words[1].find('?');
  request.path = words[1].substr(0, mark);
  if (mark == std::string_view::npos) return;
  for (const std::string_view pair : split(words[1].substr(mark + 1), '&')) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    const std::string_view value = equals == std::string_view::npos ? "" : pair.substr(equals + 1);
    if (!request.query.emplace(decode(pair.substr(0, equals)), decode(value)).second) {
      refuse("a parameter is given twice");
    }
  }
}

void parse_header(std::string_view line, Request& request, int& hosts) {
  const std::size_t colon = line.find(':');
  if (colon == 0 || colon == std::string_view::npos || line.find_first_of(" \t") < colon) {
    refuse("a header is malformed");
  }
  const std::string name = lower_case(line.substr(0, colon));
  const std::string value = lower_case(trim(line.substr(colon + 1)));
  if (name == "host") {
    request.host = value;
    ++hosts;
  } else if (name == "origin") {
    request.origin = value;
  } else if (name == "connection") {
    request.is_last |= value == "close";
  } else if (name == "transfer-encoding" || (name == "content-length" && value != "0")) {
    throw Refusal(Status::content_too_large, "a request may have no body");
  }
}

Request parse_head(std::string_view head) {
  Request request;
  int hosts = 0;
  for (std::size_t begin = 0; begin <= head.size();) {
    const std::string_view line = head.substr(begin, head.find("\r\n", begin) - begin);
    if (std::any_of(line.begin(), line.end(),
                    [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; })) {
      refuse("the request has a control character");
    }
    begin == 0 ? parse_request_line(line, request) : parse_header(line, request, hosts);
    begin += line.size() + 2;
  }
  if (hosts != 1) refuse("a request needs one Host header");
  return request;
}

std::string_view phrase_of(Status status) {
  return status == Status::ok ? "OK" : status == Status::see_other ? "See Other" : "Error";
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
  if (std::int64_t whole = 0; parse_whole(digits, whole)) {
    return std::clamp(whole, -kLargest, kLargest);
  }
  double real = 0;
  if (!parse_whole(digits, real) || !std::isfinite(real)) {
    refuse(fmt::format("the parameter {} is not a number", name));
  }
  return static_cast<std::int64_t>(std::clamp(std::floor(real), -0x1p60, 0x1p60));
}

std::int64_t Request::number(std::string_view name, std::int64_t least, std::int64_t most) const {
  const std::int64_t value = number(name);
  if (value < least || value > most) {
    refuse(fmt::format("the parameter {} must be from {} to {}", name, least, most));
  }
  return value;
}

std::optional<Request> take_request(std::string& received) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  const std::size_t end = received.find(kEnd);
  if (std::min(end, received.size()) > kLongestHead) {
    throw Refusal(Status::head_too_large,
                  fmt::format("a request may have {} bytes at most", kLongestHead));
  }
  if (end == std::string::npos) {
    if (received.find("\n\n") != std::string::npos) refuse("a request's lines must end in CR LF");
    return std::nullopt;
  }
  Request request = parse_head(std::string_view(received).substr(0, end));
  received.erase(0, end + kEnd.size());
  return request;
}

bool is_loopback_host(std::string_view host) {
  for (const std::string_view name : {"127.0.0.1", "localhost", "[::1]"}) {
    if (!host.starts_with(name)) continue;
    const std::string_view rest = host.substr(name.size());
    std::uint16_t port = 0;
    return rest.empty() || (rest[0] == ':' && parse_whole(rest.substr(1), port));
  }
  return false;
}

Response error_response(Status status, std::string_view message) {
  return {.status = status, .body = fmt::format("{{\"error\":{}}}\n", json_string(message))};
}

std::string format_response(const Response& response, bool is_last) {
  std::string text = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}",
                                 static_cast<int>(response.status), phrase_of(response.status),
                                 response.type, response.body.size(), kCommonHeaders);
  if (!response.location.empty()) text += "Location: " + response.location + "\r\n";
  if (response.status == Status::method_not_allowed) text += "Allow: GET\r\n";
  if (is_last) text += "Connection: close\r\n";
  text += "\r\n";
  text += response.body;
  return text;
}

}  // namespace weft::view
