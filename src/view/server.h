#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "base/file.h"
#include "timeline/selected_source.h"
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
  ~Server() { close_all(); }

  std::uint16_t port() const { return port_; }
  std::string address() const;
  // An address that leads to the other one once, and only for this user. It is for a command line,
  // which other users see.
  std::string make_ticket();

  // Returns when `stop` is readable and `should_stop` agrees, after ending every connection.
  void run(Handler handler, int stop, const std::function<bool()>& should_stop);

 private:
  enum class Standing : std::uint8_t {
    stranger,  // has never shown the token
    idle,
    served,  // its answer is being made or sent
  };
  struct Connection {
    Fd socket;
    Progress progress;
    std::atomic<Standing> standing = Standing::stranger;
    std::atomic<bool> has_ended = false;
    std::thread thread;
  };

  void accept_one();
  bool make_room();
  static void end(Connection& connection);
  void close_all();
  void converse(Connection& connection);
  Response respond(Request request, Connection& connection);

  Fd listener_;
  Fd ended_;  // an eventfd: some connection has ended
  std::uint16_t port_ = 0;
  const std::string prefix_;
  const std::string ticket_;
  std::atomic<bool> ticket_is_good_ = false;
  Handler handler_;
  std::list<Connection> connections_;  // oldest first
};

}  // namespace weft::view
