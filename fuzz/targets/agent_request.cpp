// All that a recorder sends to a weft agent. A request that is accepted must survive a round trip.

#include <cstdlib>

#include "base/error.h"
#include "remote/frame.h"
#include "remote/request.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::remote;
  FrameDecoder decoder;
  weft::Bytes input(data, size);
  try {
    while (const std::optional<Message> message = decoder.next(input)) {
      if (message->kind != Kind::request) continue;
      const std::string once = encode_request(decode_request(message->payload));
      if (encode_request(decode_request(weft::bytes_of(once))) != once) std::abort();
    }
  } catch (const weft::Error&) {
    // Refused.
  }
  return 0;
}
