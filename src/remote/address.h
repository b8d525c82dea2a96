#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "remote/tcp.h"
#include "remote/vm.h"

namespace weft::remote {

// Where the agent that -A names is.
struct Address {
  std::string name;                  // a guest's, if it is known
  std::string host;                  // for TCP; empty if there is a CID
  std::optional<std::uint32_t> cid;  // for vsock
  std::uint32_t port = kAgentPort;
  std::optional<Vm> vm;  // if it is a KVM guest of this machine, and its process was found
};

// Takes CID, NAME@CID, NAME or HOST, each with an optional :PORT, and looks nothing up: a NAME
// comes back as a host. An IPv6 address with a port is in brackets. Throws UsageError.
Address parse_address(const std::string& text);

// Also tells a guest's name from a host's, and finds the guest's CID and process.
Address find_peer(const std::string& text, const VmPlaces& places = {});

// `port` is address.port, or one that the agent named.
Fd connect_to(const Address& address, std::uint32_t port, Timeout timeout, int cancel = -1);

}  // namespace weft::remote
