#include "view/connections.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"

namespace weft::view {
namespace {

constexpr std::ptrdiff_t kMostConnections = 64;

bool is_wanted(const Connection& connection) {
  return !connection.progress.cancelled;
}

void send_away(Connection& connection) {
  connection.progress.cancelled = true;
  ::shutdown(connection.socket, SHUT_RDWR);
}

}  // namespace

Connections::Connections() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail_errno("cannot watch for connections");
}

bool Connections::make_room() {
  if (std::ranges::count_if(open_, is_wanted) < kMostConnections) return true;
  for (const auto least : {Connection::Standing::stranger, Connection::Standing::idle}) {
    for (Connection& connection : open_) {
      if (!is_wanted(connection) || connection.standing != least) continue;
      send_away(connection);
      return true;
    }
  }
  return false;
}

Connection& Connections::add(int socket) {
  const std::lock_guard lock(mutex_);
  const bool has_room = !is_ending_ && make_room();
  Connection& connection = open_.emplace_back();
  connection.socket = socket;
  epoll_event wanted{EPOLLRDHUP | EPOLLONESHOT, {.ptr = &connection}};
  if (!has_room || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &wanted) != 0)
    send_away(connection);
  return connection;
}

void Connections::remove(const Connection& connection) {
  const std::lock_guard lock(mutex_);
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.socket, nullptr);
  open_.remove_if([&](const Connection& one) { return &one == &connection; });
}

void Connections::end_all() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  std::ranges::for_each(open_, send_away);
}

void Connections::cancel_abandoned() {
  const std::lock_guard lock(mutex_);
  for (epoll_event event{}; ::epoll_wait(epoll_.get(), &event, 1, 0) == 1;)
    static_cast<Connection*>(event.data.ptr)->progress.cancelled = true;
}

}  // namespace weft::view
