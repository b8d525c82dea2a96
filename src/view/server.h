#pragma once

#include <atomic>
#include <functional>

#include "view/connections.h"
#include "view/http.h"

namespace weft::view {

// Serves on loopback, and only to those who know a random token, with which every path starts.
class Server {
 public:
  // Gets paths without the token, on several threads at once. `progress` is cancelled when the
  // client goes away. An Error that it throws becomes the response.
  using Handler = std::function<Response(const Request&, Progress& progress)>;

  // Port 0 is any free one.
  explicit Server(std::uint16_t port);

  std::uint16_t port() const { return port_; }
  std::string address() const;
  // An address that leads to the other one once, and only for this user. It is for a command line,
  // which other users see.
  std::string make_ticket();

  // Returns when `stop` is readable and `should_stop` agrees, after ending every connection.
  void run(Handler handler, int stop, const std::function<bool()>& should_stop);

 private:
  struct Callbacks;

  Response respond(Request request, Connection& connection);

  Fd listener_;
  std::uint16_t port_ = 0;
  const std::string prefix_;
  const std::string ticket_;
  std::atomic<bool> ticket_is_good_ = false;
  Handler handler_;
  Connections connections_;
};

}  // namespace weft::view
