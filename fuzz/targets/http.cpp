// What the server of `weft view` makes of a request that libmicrohttpd has parsed: a Host header,
// and then a line for each parameter, as NAME=VALUE.

#include "view/http.h"

#include <cstdlib>

#include "base/text.h"
#include "fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::view;
  const std::vector<std::string_view> lines = weft::split(weft::fuzz::as_text(data, size), '\n');
  is_loopback_host(lines.front());
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const std::string name(line.substr(0, line.find('=')));
    const Request request{.query = {{name, std::string(line.substr(line.find('=') + 1))}}};
    try {
      request.number(name, 0, 8192);
    } catch (const Refusal& refusal) {
      // A name that the client chose is in the message, and must not break out of its line.
      const std::string body = error_response(refusal.status, refusal.what()).body;
      if (body.find_first_of("\r\n") != body.size() - 1) std::abort();
    }
  }
  return 0;
}
