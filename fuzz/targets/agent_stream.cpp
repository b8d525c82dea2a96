// All that a weft agent sends. It is stored as a recorder stores it, and then read.

#include "capture/peers/peer_store.h"
#include "fuzz/harness.h"
#include "remote/delivery.h"

namespace {

using namespace weft;

void store(Bytes input, const std::string& directory, std::size_t way) {
  remote::FrameDecoder decoder;
  std::optional<remote::Message> message = decoder.next(input);
  while (message && message->kind != remote::Kind::identity) message = decoder.next(input);
  if (!message) return;
  Manifest machine = remote::decode_identity(message->payload);
  machine.host = "peer";
  machine.max_size = way % 2 == 0 ? 0 : 1 << 20;
  PeerOptions options;
  if (way % 3 == 0) options.program.when_full = ring::WhenFull::overwrite;

  PeerStore sink(directory, machine, options);
  remote::DeliveryReader reader(machine, sink);
  bool is_whole = false;
  try {
    while ((message = decoder.next(input))) {
      is_whole = message->kind == remote::Kind::finished;
      if (!is_whole && message->kind > remote::Kind::sync) reader.deliver(*message);
    }
  } catch (const Error&) {
    // What came before is kept.
  }
  sink.finish(is_whole);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string directory = fuzz::fresh_directory() + "/peer";
  try {
    store({data, size}, directory, size);
  } catch (const Error&) {
    return 0;
  }
  fuzz::read_trace(directory, size);
  return 0;
}
