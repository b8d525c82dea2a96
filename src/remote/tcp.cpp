#include "remote/tcp.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace weft::remote {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses resolve(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (code != 0)
    throw UnknownHost(fmt::format("cannot find the host \"{}\": {}", host, ::gai_strerror(code)));
  return {found, ::freeaddrinfo};
}

std::string numeric(const sockaddr* address, socklen_t size) {
  char text[NI_MAXHOST] = "";
  ::getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  constexpr std::string_view kMapped = "::ffff:";
  const std::string name = text;
  const bool is_mapped = name.starts_with(kMapped) && name.find('.') != std::string::npos;
  return is_mapped ? name.substr(kMapped.size()) : name;
}

bool is_ipv6(const std::string& address) {
  return address.find(':') != std::string::npos;
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

Fd open_socket(const addrinfo& address) {
  Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Accepted sockets inherit it.
  if (socket) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

}  // namespace

Fd connect_tcp(const std::string& host, std::uint16_t port, Timeout timeout, int cancel) {
  const Addresses addresses = resolve(host, port);
  int code = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Fd socket = open_socket(*address);
    code = socket ? connect_within(socket, address->ai_addr, address->ai_addrlen, timeout, cancel)
                  : errno;
    if (code == 0) return socket;
  }
  throw SystemError(code, fmt::format("cannot connect to port {} of {}", port, host));
}

TcpClient::TcpClient(const std::string& host) : host_(host) {
  const Addresses found = resolve(host, 0);
  for (const addrinfo* address = found.get(); address != nullptr; address = address->ai_next) {
    addresses_.push_back(numeric(address->ai_addr, address->ai_addrlen));
    if (addresses_.back() == "0.0.0.0" || addresses_.back() == "::")
      fail("{} is not the address of one machine", host);
  }
}

Fd TcpClient::listen(std::uint16_t port) const {
  const auto all = [this](auto test) {
    return std::all_of(addresses_.begin(), addresses_.end(), test);
  };
  std::vector<const char*> places{"0.0.0.0"};
  if (all(is_loopback)) {
    places = {all(is_ipv6) ? "::1" : "127.0.0.1"};
  } else if (std::any_of(addresses_.begin(), addresses_.end(), is_ipv6)) {
    places.insert(places.begin(), "::");
  }
  for (const char* place : places) {
    const Addresses address = resolve(place, port);
    Fd socket = open_socket(*address);
    if (!socket) continue;
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
      fail_errno("cannot listen on TCP port {}", port);
    }
    return socket;
  }
  fail_errno("cannot open a TCP socket");
}

Fd TcpClient::accept(const Fd& listener) const {
  sockaddr_storage from{};
  socklen_t size = sizeof from;
  auto* address = reinterpret_cast<sockaddr*>(&from);
  Fd socket(::accept4(listener.get(), address, &size, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) return socket;
  const std::string caller = numeric(address, size);
  if (std::find(addresses_.begin(), addresses_.end(), caller) != addresses_.end()) return socket;
  tell_user(fmt::format("refused a connection from {}: this agent serves only {}", caller, host_));
  return {};
}

std::uint16_t tcp_port_of(const Fd& socket) {
  // Both families have the port at the same place.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0)
    fail_errno("cannot tell the port of a socket");
  return ntohs(address.sin6_port);
}

}  // namespace weft::remote
