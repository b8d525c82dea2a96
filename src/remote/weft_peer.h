#pragma once

#include <functional>
#include <memory>

#include "capture/peers/peer.h"
#include "remote/address.h"
#include "remote/link.h"

namespace weft::remote {

// A weft agent at the other end of `link`, which has carried nothing of weft's protocol yet.
// `address` tells whether it is a guest of this machine.
std::unique_ptr<Peer> make_weft_peer(const PeerPlan& plan, Link link, const Address& address = {},
                                     Timeout for_greeting = std::chrono::seconds(20));

// What Peer::connect() throws if the other end went away without a greeting.
class NoAgent : public Error {
 public:
  NoAgent(const std::string& what, std::string line) : Error(what), last_line(std::move(line)) {}

  std::string last_line;  // of what came instead
};

}  // namespace weft::remote
