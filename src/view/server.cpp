#include "view/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <sstream>

namespace weft::view {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostConnections = 64;
constexpr std::chrono::seconds kLongestWait(60);  // for a whole request, or for room to send

std::string random_path() {
  std::array<std::uint64_t, 2> bits{};
  if (TEMP_FAILURE_RETRY(::getrandom(bits.data(), sizeof bits, 0)) != sizeof bits) {
    fail_errno("cannot make a random token");
  }
  return fmt::format("/{:016x}{:016x}", bits[0], bits[1]);
}

// Its time does not tell how much of a guess was right.
bool starts_with_secret(std::string_view text, std::string_view secret) {
  if (text.size() < secret.size()) return false;
  unsigned difference = 0;
  for (std::size_t i = 0; i < secret.size(); ++i) difference |= text[i] ^ secret[i];
  return difference == 0;
}

// Whether the other end of a connection to `port` belongs to the user who runs weft.
bool is_from_own_user(int socket, std::uint16_t port) {
  sockaddr_in peer{};
  socklen_t size = sizeof peer;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return false;
  const std::string table = try_read_file("/proc/net/tcp").value_or("");
  const std::string established =
      fmt::format(" {:08X}:{:04X} {:08X}:{:04X} 01 ", peer.sin_addr.s_addr, ntohs(peer.sin_port),
                  htonl(INADDR_LOOPBACK), port);
  const std::size_t place = table.find(established);
  if (place == std::string::npos) return false;
  std::istringstream row(table.substr(place + established.size()));
  std::string queues;
  std::string timer;
  std::string retries;
  uid_t owner = 0;
  return row >> queues >> timer >> retries >> owner && owner == ::geteuid();
}

bool receive(int socket, std::string& into, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  pollfd wanted{socket, POLLIN};
  if (left <= 0 || TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(left))) != 1)
    return false;
  std::array<char, 4096> block;
  const ssize_t got = TEMP_FAILURE_RETRY(::recv(socket, block.data(), block.size(), 0));
  if (got > 0) into.append(block.data(), got);
  return got > 0;
}

// Takes the next request from `received`, and from the socket. None if the client has gone.
std::optional<Request> read_request(int socket, std::string& received) {
  const Clock::time_point deadline = Clock::now() + kLongestWait;
  do {
    if (std::optional<Request> request = take_request(received)) return request;
  } while (receive(socket, received, deadline));
  return std::nullopt;
}

bool send_all(int socket, std::string_view text) {
  while (!text.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket, text.data(), text.size(), MSG_NOSIGNAL));
    if (sent <= 0) return false;
    text.remove_prefix(sent);
  }
  return true;
}

// Closing with unread bytes resets the connection, which can destroy the last response.
void linger(int socket) {
  ::shutdown(socket, SHUT_WR);
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  for (std::string ignored; receive(socket, ignored, deadline);) ignored.clear();
}

}  // namespace

Server::Server(std::uint16_t port)
    : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      ended_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      prefix_(random_path()),
      ticket_(random_path()) {
  if (!listener_ || !ended_) fail_errno("cannot create a socket");
  const int on = 1;
  ::setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener_.get(), general, size) != 0 || ::listen(listener_.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener_.get(), general, &size) != 0) {
    const SystemError error(errno, fmt::format("cannot listen on 127.0.0.1:{}", port));
    fail("{}{}", error.what(), port != 0 ? "\nChoose another --port, or leave it out." : "");
  }
  port_ = ntohs(address.sin_port);
}

std::string Server::address() const {
  return fmt::format("http://127.0.0.1:{}{}/", port_, prefix_);
}

std::string Server::make_ticket() {
  ticket_is_good_ = true;
  return fmt::format("http://127.0.0.1:{}{}", port_, ticket_);
}

Response Server::respond(Request request, Connection& connection) {
  // A page elsewhere can point its own name at 127.0.0.1, but cannot change these headers.
  if (!is_loopback_host(request.host)) {
    return error_response(Status::forbidden, "the address must name 127.0.0.1 or localhost");
  }
  if (request.origin && *request.origin != "http://" + request.host) {
    return error_response(Status::forbidden, "other pages may not ask");
  }
  const bool has_token = starts_with_secret(request.path, prefix_);
  if ((has_token && request.path.size() == prefix_.size()) ||
      (starts_with_secret(request.path, ticket_) &&
       is_from_own_user(connection.socket.get(), port_) && ticket_is_good_.exchange(false))) {
    return {.status = Status::see_other, .location = prefix_ + "/"};
  }
  if (!has_token || request.path[prefix_.size()] != '/') {
    return error_response(Status::forbidden, "open the whole address that `weft view` printed");
  }
  request.path.erase(0, prefix_.size() + 1);
  connection.standing = Standing::served;
  Progress& progress = connection.progress;
  try {
    Response response = handler_(request, progress);
    // Reading stopped early, so the answer may be wrong.
    if (progress.cancelled) return error_response(Status::bad_request, "the request was abandoned");
    return response;
  } catch (const Refusal& refusal) {
    return error_response(refusal.status, refusal.what());
  } catch (const UsageError& error) {
    return error_response(Status::bad_request, error.what());
  } catch (const std::exception& error) {
    return error_response(Status::server_error, error.what());
  }
}

void Server::converse(Connection& connection) {
  const int socket = connection.socket.get();
  std::string received;
  try {
    while (std::optional<Request> request = read_request(socket, received)) {
      const bool is_last = request->is_last;
      const Response response = respond(std::move(*request), connection);
      if (!send_all(socket, format_response(response, is_last)) || is_last) break;
      if (connection.standing == Standing::served) connection.standing = Standing::idle;
    }
  } catch (const Refusal& refusal) {
    send_all(socket, format_response(error_response(refusal.status, refusal.what()), true));
    linger(socket);
  } catch (const std::bad_alloc&) {
    end(connection);
  }
}

void Server::end(Connection& connection) {
  connection.progress.cancelled = true;
  ::shutdown(connection.socket.get(), SHUT_RDWR);
}

// So that nobody can lock the user out, or cut the page's answers short, by holding many open.
bool Server::make_room() {
  if (connections_.size() < kMostConnections) return true;
  for (const Standing least : {Standing::stranger, Standing::idle}) {
    const auto victim = std::find_if(connections_.begin(), connections_.end(),
                                     [&](const Connection& one) { return one.standing == least; });
    if (victim == connections_.end()) continue;
    end(*victim);
    victim->thread.join();
    connections_.erase(victim);
    return true;
  }
  return false;
}

void Server::accept_one() {
  Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // With no descriptor to spare, the listener stays readable.
  if (!socket && errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (!socket || !make_room()) return;
  const int on = 1;
  const timeval longest{kLongestWait.count()};
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &longest, sizeof longest);
  Connection& connection = connections_.emplace_back();
  connection.socket = std::move(socket);
  try {
    connection.thread = std::thread([this, &connection] {
      converse(connection);
      connection.has_ended = true;
      ::eventfd_write(ended_.get(), 1);
    });
  } catch (const std::system_error&) {
    connections_.pop_back();
  }
}

void Server::close_all() {
  for (Connection& connection : connections_) end(connection);
  for (Connection& connection : connections_) connection.thread.join();
  connections_.clear();
}

void Server::run(Handler handler, int stop, const std::function<bool()>& should_stop) {
  handler_ = std::move(handler);
  for (;;) {
    std::vector<pollfd> wanted = {
        {stop, POLLIN}, {listener_.get(), POLLIN}, {ended_.get(), POLLIN}};
    const std::size_t first_connection = wanted.size();
    for (const Connection& connection : connections_) {
      wanted.push_back({connection.progress.cancelled ? -1 : connection.socket.get(), POLLRDHUP});
    }
    if (TEMP_FAILURE_RETRY(::poll(wanted.data(), wanted.size(), -1)) < 0) fail_errno("cannot poll");
    if (wanted[0].revents != 0 && should_stop()) return close_all();

    const pollfd* polled = wanted.data() + first_connection;
    for (Connection& connection : connections_) {
      if (polled++->revents != 0) connection.progress.cancelled = true;
    }
    eventfd_t count = 0;
    ::eventfd_read(ended_.get(), &count);
    connections_.remove_if([](Connection& connection) {
      const bool has_ended = connection.has_ended;
      if (has_ended) connection.thread.join();
      return has_ended;
    });
    if (wanted[1].revents != 0) accept_one();
  }
}

}  // namespace weft::view
