#include "view/server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "base/random.h"
#include "view/microhttpd.h"

namespace weft::view {
namespace {

constexpr std::size_t kLongestHead = 32 << 10;  // the request line and the headers together
constexpr unsigned kLongestSilenceSeconds = 60;

constexpr std::pair<const char*, const char*> kCommonHeaders[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-store"},
    {"Allow", "GET"},
};

std::string random_path() {
  return fmt::format("/{:016x}{:016x}", random_bits<std::uint64_t>(), random_bits<std::uint64_t>());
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

using Pairs = std::multimap<std::string, std::string>;

// The headers, in lower case, or the query's parameters.
Pairs pairs_of(MHD_Connection* link, MHD_ValueKind wanted) {
  const MHD_KeyValueIteratorN add = [](void* pairs, MHD_ValueKind kind, const char* key,
                                       std::size_t key_size, const char* value, std::size_t size) {
    const auto text = [kind](const char* begin, std::size_t length) {
      std::string copy(begin, begin + length);
      for (char& c : copy) c += kind == MHD_HEADER_KIND && c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
      return copy;
    };
    static_cast<Pairs*>(pairs)->emplace(text(key, key_size), text(value, size));
    return MHD_YES;
  };
  Pairs pairs;
  WEFT_MHD(MHD_get_connection_values_n)(link, wanted, add, &pairs);
  return pairs;
}

void check_head(std::string_view method, const Pairs& headers) {
  const auto differs = [&](const char* name, const std::string& from) {
    const auto [begin, end] = headers.equal_range(name);
    return std::any_of(begin, end, [&](const auto& header) { return header.second != from; });
  };
  if (method != "GET") throw Refusal(Status::method_not_allowed, "only GET is served");
  if (headers.contains("transfer-encoding") || differs("content-length", "0"))
    throw Refusal(Status::content_too_large, "a request may have no body");
  if (headers.count("host") != 1)
    throw Refusal(Status::bad_request, "a request needs one Host header");
  // A page elsewhere can point its own name at 127.0.0.1, but cannot change these headers.
  const std::string& host = headers.find("host")->second;
  if (!is_loopback_host(host))
    throw Refusal(Status::forbidden, "the address must name 127.0.0.1 or localhost");
  if (differs("origin", "http://" + host))
    throw Refusal(Status::forbidden, "other pages may not ask");
}

Request request_of(MHD_Connection* link, const char* path) {
  Request request{path};
  for (const auto& [name, value] : pairs_of(link, MHD_GET_ARGUMENT_KIND)) {
    if ((name + value).find('\0') != std::string::npos)
      throw Refusal(Status::bad_request, "a parameter has a NUL");
    if (!request.query.emplace(name, value).second)
      throw Refusal(Status::bad_request, "a parameter is given twice");
  }
  return request;
}

MHD_Result send(MHD_Connection* link, Response response) {
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> made(
      WEFT_MHD(MHD_create_response_from_buffer)(response.body.size(), response.body.data(),
                                                MHD_RESPMEM_MUST_COPY),
      WEFT_MHD(MHD_destroy_response));
  const auto add = [&, add_header = WEFT_MHD(MHD_add_response_header)](const char* name,
                                                                       const char* value) {
    return add_header(made.get(), name, value) == MHD_YES;
  };
  bool is_whole = made && add("Content-Type", std::string(response.type).c_str()) &&
                  (response.location.empty() || add("Location", response.location.c_str()));
  for (const auto& [name, value] : kCommonHeaders) is_whole = is_whole && add(name, value);
  if (!is_whole) return MHD_NO;
  return WEFT_MHD(MHD_queue_response)(link, static_cast<unsigned>(response.status), made.get());
}

const MHD_ConnectionInfo& info_of(MHD_Connection* link, MHD_ConnectionInfoType type) {
  return *WEFT_MHD(MHD_get_connection_info)(link, type);
}

Connection& connection_of(MHD_Connection* link) {
  return *static_cast<Connection*>(
      info_of(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT).socket_context);
}

}  // namespace

// What the library calls, from its own threads.
struct Server::Callbacks {
  static void on_connection(void* server, MHD_Connection* link, void** context,
                            MHD_ConnectionNotificationCode what) {
    Connections& all = static_cast<Server*>(server)->connections_;
    if (what == MHD_CONNECTION_NOTIFY_CLOSED)
      return all.remove(*static_cast<Connection*>(*context));
    *context = &all.add(info_of(link, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd);
  }

  // Called after the head, and again at the request's end. An answer to the first call closes the
  // connection, with any body unread.
  static MHD_Result on_request(void* server, MHD_Connection* link, const char* path,
                               const char* method, const char*, const char*, std::size_t*,
                               void** has_head) {
    try {
      if (std::exchange(*has_head, server) != nullptr) {
        return send(link, static_cast<Server*>(server)->respond(request_of(link, path),
                                                                connection_of(link)));
      }
      check_head(method, pairs_of(link, MHD_HEADER_KIND));
      return MHD_YES;
    } catch (const Refusal& refusal) {
      return send(link, error_response(refusal.status, refusal.what()));
    } catch (const UsageError& error) {
      return send(link, error_response(Status::bad_request, error.what()));
    } catch (const std::exception& error) {
      return send(link, error_response(Status::server_error, error.what()));
    }
  }

  static void on_answered(void*, MHD_Connection* link, void**, MHD_RequestTerminationCode) {
    auto served = Connection::Standing::served;
    connection_of(link).standing.compare_exchange_strong(served, Connection::Standing::idle);
  }
};

Server::Server(std::uint16_t port)
    : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      prefix_(random_path()),
      ticket_(random_path()) {
  if (!listener_) fail_errno("cannot create a socket");
  kMicrohttpd.find("MHD_start_daemon");  // fails before an address is printed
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
  const bool has_token = starts_with_secret(request.path, prefix_);
  if ((has_token && request.path.size() == prefix_.size()) ||
      (starts_with_secret(request.path, ticket_) && is_from_own_user(connection.socket, port_) &&
       ticket_is_good_.exchange(false))) {
    return {.status = Status::see_other, .location = prefix_ + "/"};
  }
  if (!has_token || request.path[prefix_.size()] != '/') {
    constexpr const char* kAdvice =
        "This is not the address of the weft view that runs now: it has a new one each time it "
        "starts. Open the whole address that it printed.";
    if (request.path.find("/api/") != std::string::npos)
      return error_response(Status::forbidden, kAdvice);
    return {Status::forbidden, "text/plain; charset=utf-8", kAdvice};
  }
  request.path.erase(0, prefix_.size() + 1);
  connection.standing = Connection::Standing::served;
  Response response = handler_(request, connection.progress);
  // Reading stopped early, so the answer may be wrong.
  if (connection.progress.cancelled)
    throw Refusal(Status::bad_request, "the request was abandoned");
  return response;
}

void Server::run(Handler handler, int stop, const std::function<bool()>& should_stop) {
  handler_ = std::move(handler);
  const auto shut_down = [this](MHD_Daemon* daemon) {
    connections_.end_all();
    WEFT_MHD(MHD_stop_daemon)(daemon);
  };
  // clang-format off
  const std::unique_ptr<MHD_Daemon, decltype(shut_down)> daemon(WEFT_MHD(MHD_start_daemon)(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
      0, nullptr, nullptr, &Callbacks::on_request, this,
      MHD_OPTION_LISTEN_SOCKET, ::fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0),
      MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::on_connection, this,
      MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::on_answered, nullptr,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kLongestHead,
      MHD_OPTION_CONNECTION_TIMEOUT, kLongestSilenceSeconds,
      MHD_OPTION_STRICT_FOR_CLIENT, 1,
      MHD_OPTION_END), shut_down);
  // clang-format on
  if (!daemon) fail_errno("cannot start the web server");
  for (;;) {
    pollfd wanted[] = {{stop, POLLIN}, {connections_.hang_ups(), POLLIN}};
    if (TEMP_FAILURE_RETRY(::poll(wanted, 2, -1)) < 0) fail_errno("cannot poll");
    if (wanted[0].revents != 0 && should_stop()) return;
    connections_.cancel_abandoned();
  }
}

}  // namespace weft::view
