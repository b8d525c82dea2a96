// A client and a server, with a thread on each side of each connection.
//
//   requests tcp|unix|pair|pipe COUNT CONNECTIONS DEPTH USUAL_US SLOW_ID SLOW_MS
//
// The client sends DEPTH requests on a connection before it reads their replies. The server's span
// has a request's id as `n`, which tells the truth to a test and nothing to weft.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

#include <barrier>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

struct End {
  int in;
  int out;
};
struct Connection {
  End client;
  End server;
};

template <class Number>
Number checked(Number result) {
  if (result >= 0) return result;
  std::perror("requests");
  _exit(1);
}

template <class Address>
Connection connect_through(Address address, socklen_t size) {
  auto* const plain = reinterpret_cast<sockaddr*>(&address);
  const int listener = checked(socket(plain->sa_family, SOCK_STREAM, 0));
  checked(bind(listener, plain, size));
  checked(listen(listener, 1));
  size = sizeof address;
  checked(getsockname(listener, plain, &size));
  const int client = checked(socket(plain->sa_family, SOCK_STREAM, 0));
  checked(connect(client, plain, size));
  const int server = checked(accept(listener, nullptr, nullptr));
  close(listener);
  const int on = 1;
  for (const int fd : {client, server}) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return {{client, client}, {server, server}};
}

Connection connect_by(const std::string& transport) {
  if (transport == "tcp") {
    return connect_through(sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}},
                           sizeof(sockaddr_in));
  }
  // The kernel chooses an abstract name.
  if (transport == "unix") return connect_through(sockaddr_un{AF_UNIX}, sizeof(sa_family_t));
  int there[2];
  int back[2];
  if (transport == "pair") {
    checked(socketpair(AF_UNIX, SOCK_STREAM, 0, there));
    return {{there[0], there[0]}, {there[1], there[1]}};
  }
  checked(pipe(there));
  checked(pipe(back));
  return {{back[0], there[1]}, {there[0], back[1]}};
}

void close_end(End end) {
  close(end.in);
  if (end.out != end.in) close(end.out);
}

void put(End end, int id) {
  checked(write(end.out, &id, sizeof id));
}

int take(End end) {
  int id = 0;
  return read(end.in, &id, sizeof id) == sizeof id ? id : 0;
}

[[gnu::noinline]] void look_up(int us) {
  checked(us != 0 ? usleep(us) : 0);
}

void ask_in_turn(End end, int first, int last) {
  for (int id = first; id <= last; ++id) {
    WEFT_SPAN("test:call", (id, id));
    put(end, id);
    if (take(end) != id) _exit(1);
  }
}

void ask_at_once(End end, int first, int last, std::barrier<>& all_sent) {
  for (int id = first; id <= last; ++id) {
    WEFT_BEGIN("test:call", id, (id, id));
    WEFT_RESUME("test:call", id);
    put(end, id);
  }
  all_sent.arrive_and_wait();
  for (int id = first; id <= last; ++id) {
    WEFT_RESUME("test:call", id);
    if (take(end) != id) _exit(1);
    WEFT_END("test:call", id);
  }
}

template <class Work>
void on_each(const std::vector<Connection>& connections, const std::string& name, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(connections.size());
  for (int n = 0; n < std::ssize(connections); ++n) {
    threads.emplace_back([&, n] {
      pthread_setname_np(pthread_self(), (name + std::to_string(n)).c_str());
      work(n, connections[n]);
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 8) return 2;
  const auto number = [&](int place) { return std::stoi(argv[place]); };
  const int each = number(2) / number(3);
  const int depth = number(4);
  std::vector<Connection> connections(number(3));
  for (Connection& connection : connections) connection = connect_by(argv[1]);

  const pid_t server = checked(fork());
  for (const Connection& it : connections) close_end(server == 0 ? it.client : it.server);
  if (server == 0) {
    on_each(connections, "server", [&](int, const Connection& connection) {
      for (int id = 0; (id = take(connection.server)) != 0;) {
        WEFT_SPAN("test:serve", (n, id));
        look_up(id == number(6) ? 1000 * number(7) : number(5) + id * 7919 % (number(5) + 1));
        put(connection.server, id);
      }
    });
    _exit(0);
  }
  std::barrier all_sent(std::ssize(connections));
  on_each(connections, "client", [&](int n, const Connection& connection) {
    if (depth == 1) ask_in_turn(connection.client, n * each + 1, (n + 1) * each);
    for (int done = 0; depth > 1 && done < each; done += depth)
      ask_at_once(connection.client, n * each + done + 1, n * each + done + depth, all_sent);
  });
  for (const Connection& it : connections) close_end(it.client);
  int status = 1;
  waitpid(server, &status, 0);
  return status == 0 ? 0 : 1;
}
