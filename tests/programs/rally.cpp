// Requests and replies between two hosts, in events that tell their own true time.
//
//   rally serve ADDRESS PORT  answers one client, and has an event every 5 ms meanwhile
//   rally ask ADDRESS PORT    asks until stdin ends, and prints each reply's number
//
// Both print "ready" first. An event lies between its field `before` and the field `after` of the
// event that follows it, on CLOCK_MONOTONIC.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>
#include <weft/trace.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

long now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void mark(const char* what, long number) {
  const long before = now_ns();
  WEFT_EVENT("rally:mark", (what, what), (number, number), (before, before));
  WEFT_EVENT("rally:after", (after, now_ns()));
}

bool becomes_readable(int fd) {
  pollfd wanted{fd, POLLIN, 0};
  return poll(&wanted, 1, 5) == 1;
}

void await_input(int fd) {
  while (!becomes_readable(fd)) mark("waiting", 0);
}

bool receive(int link, long& number) {
  return recv(link, &number, sizeof number, MSG_WAITALL) == sizeof number;
}

bool transmit(int link, long number) {
  return send(link, &number, sizeof number, MSG_NOSIGNAL) == sizeof number;
}

int serve(int listener, const sockaddr_in& address) {
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return 1;
  if (listen(listener, 1) != 0) return 1;
  std::puts("ready");
  await_input(listener);
  const int link = accept(listener, nullptr, nullptr);
  for (long number = 0;;) {
    await_input(link);
    if (!receive(link, number)) return 0;
    mark("served", number);
    if (!transmit(link, number)) return 1;
  }
}

int ask(int link, const sockaddr_in& address) {
  if (connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return 1;
  std::puts("ready");
  for (long number = 1; !becomes_readable(STDIN_FILENO); ++number) {
    mark("asked", number);
    if (!transmit(link, number) || !receive(link, number)) return 1;
    mark("answered", number);
    std::printf("%ld\n", number);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const sockaddr_in address{AF_INET, htons(std::atoi(argv[3])), {inet_addr(argv[2])}};
  const int link = socket(AF_INET, SOCK_STREAM, 0);
  const int yes = 1;
  setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  setsockopt(link, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  return std::string_view(argv[1]) == "serve" ? serve(link, address) : ask(link, address);
}
