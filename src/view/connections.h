#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "base/file.h"
#include "timeline/selected_source.h"

namespace weft::view {

struct Connection {
  enum class Standing : std::uint8_t {
    stranger,  // has never shown the token
    idle,
    served,  // its answer is being made or sent
  };

  int socket = -1;
  std::atomic<Standing> standing = Standing::stranger;
  Progress progress;  // cancelled once the client has gone, or was sent away
};

// The server's open connections, whose sockets it does not own. Safe to use from any thread.
class Connections {
 public:
  Connections();

  // Ends the least deserving one if there are too many, so that nobody can lock the user out, or
  // cut the page's answers short, by holding many open.
  Connection& add(int socket);
  // Call it before the socket is closed.
  void remove(const Connection& connection);
  // Also those that are added later.
  void end_all();

  // Readable when a client has gone. cancel_abandoned() then stops the work on its request.
  int hang_ups() const { return epoll_.get(); }
  void cancel_abandoned();

 private:
  bool make_room();

  Fd epoll_;
  std::mutex mutex_;
  std::list<Connection> open_;  // oldest first
  bool is_ending_ = false;
};

}  // namespace weft::view
