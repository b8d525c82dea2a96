// What a client sends to the server of `weft view`: any number of requests, in pieces.

#include "view/http.h"

#include <cstdlib>

#include "fuzz/harness.h"

namespace {

using namespace weft::view;

void use(const Request& request) {
  if (!request.path.starts_with('/')) std::abort();
  is_loopback_host(request.host);
  for (const auto& parameter : request.query) {
    try {
      request.number(parameter.first, 0, 8192);
    } catch (const Refusal& refusal) {
      // A name that the client chose is in the message, and must not break out of its line.
      const std::string body = error_response(refusal.status, refusal.what()).body;
      if (body.find_first_of("\r\n") != body.size() - 1) std::abort();
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view sent = weft::fuzz::as_text(data, size);
  const std::size_t piece = 1 + size / 8;
  std::string received;
  try {
    for (std::size_t at = 0; at < size; at += piece) {
      received += sent.substr(at, piece);
      while (const std::optional<Request> request = take_request(received)) use(*request);
      if (received.size() > kLongestHead) std::abort();
    }
  } catch (const Refusal& refusal) {
    format_response(error_response(refusal.status, refusal.what()), true);
  }
  return 0;
}
