#include "remote/address.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "remote/libvirt.h"
#include "remote/vsock.h"

namespace weft::remote {
namespace {

constexpr std::uint32_t kFirstGuestCid = 3;

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

std::uint32_t parse_number(std::string_view text, const char* what, std::uint32_t most) {
  const std::uint32_t number = whole_number<std::uint32_t>(text).value_or(0);
  if (number == 0 || number > most)
    fail_usage("\"{}\" is not a {}, which is a number from 1 to {}", text, what, most);
  return number;
}

}  // namespace

Address parse_address(const std::string& text) {
  // All ones means "any", for both a CID and a vsock port.
  constexpr std::uint32_t kMostOnVsock = UINT32_MAX - 1;
  std::string_view place = text;
  std::optional<std::string_view> port;
  const std::size_t colon = place.rfind(':');
  if (colon != place.npos && (place.find(':') == colon || place[colon - 1] == ']')) {
    port = place.substr(colon + 1);
    place = place.substr(0, colon);
  }
  Address address;
  if (const std::size_t at = place.rfind('@'); at != place.npos) {
    if (!is_number(place.substr(at + 1))) {
      fail_usage("a CID must follow the @ of \"{}\"\nTo log in to a host, use --via 'ssh {}'.",
                 text, place);
    }
    address.name = place.substr(0, at);
    place.remove_prefix(at + 1);
  }
  if (is_number(place)) {
    address.cid = parse_number(place, "CID", kMostOnVsock);
  } else {
    const bool is_bracketed = place.starts_with('[') && place.ends_with(']');
    address.host = is_bracketed ? place.substr(1, place.size() - 2) : place;
    if (address.host.empty() || address.host.starts_with('-'))
      fail_usage("\"{}\" is not a CID, NAME@CID, a guest's name or a host", text);
  }
  if (port) address.port = parse_number(*port, "port", address.cid ? kMostOnVsock : UINT16_MAX);
  return address;
}

Address find_peer(const std::string& text, const VmPlaces& places) {
  Address address = parse_address(text);
  const bool is_numeric_host = address.host.find(':') != std::string::npos ||
                               address.host.find_first_not_of("0123456789.") == std::string::npos;
  if (!address.cid && !is_numeric_host) {
    address.vm = vm_named(address.host, places);
    if (address.vm) address.cid = address.vm->cid;
    if (!address.cid) address.cid = cid_from_libvirt(address.host);
    // A guest without a vsock may still answer to its name on the network.
    if (!address.cid) return {.host = address.host, .port = address.port};
    address.name = std::exchange(address.host, "");
  }
  if (!address.vm && address.cid >= kFirstGuestCid) address.vm = vm_with_cid(*address.cid, places);
  if (address.name.empty() && address.vm) address.name = address.vm->name;
  return address;
}

Fd connect_to(const Address& address, std::uint32_t port, Timeout timeout, int cancel) {
  if (address.cid) return connect_vsock(*address.cid, port, timeout, cancel);
  if (port > UINT16_MAX) fail("{} is not a TCP port", port);
  return connect_tcp(address.host, port, timeout, cancel);
}

}  // namespace weft::remote
