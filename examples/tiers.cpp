// Two tiers of a service, for a third such as redis-server. Requests and replies are lines of text,
// and carry no id or context.
//
//   tiers front ADDRESS PORT                          sends each line of its input there
//   tiers middle ADDRESS PORT NEXT_ADDRESS NEXT_PORT  listens, and passes each request on
//   tiers back ADDRESS PORT                           listens, and works for a request's number of
//   ms
//
// Each prints "ready" when it is. docs/reference/requests.md runs them on two machines.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>
#include <weft/trace.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

namespace {

int checked(int result, const char* what) {
  if (result >= 0) return result;
  std::perror(what);
  _exit(1);
}

// Connects to the address, or binds to it.
int open_socket(int (*use)(int, const sockaddr*, socklen_t), char** address_and_port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(std::stoi(address_and_port[1]))};
  checked(inet_pton(AF_INET, address_and_port[0], &address.sin_addr) - 1, address_and_port[0]);
  const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  checked(use(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), address_and_port[0]);
  return fd;
}

// Empty at the end. There is only one request on a connection at a time.
std::string read_line(int fd) {
  std::string line;
  char buffer[256];
  while (!line.ends_with('\n')) {
    const ssize_t size = recv(fd, buffer, sizeof buffer, 0);
    if (size <= 0) return "";
    line.append(buffer, size);
  }
  return line;
}

void write_line(int fd, const std::string& line) {
  send(fd, line.data(), line.size(), MSG_NOSIGNAL);
}

std::string call(int fd, const std::string& request) {
  write_line(fd, request);
  return read_line(fd);
}

[[gnu::noinline]] void scan_table(int ms) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(ms);
  while (std::chrono::steady_clock::now() < end) {
  }
}

void be_front(char** server) {
  const int fd = open_socket(connect, server);
  std::cout << "ready" << std::endl;
  int id = 0;
  for (std::string line; std::getline(std::cin, line);) {
    std::string reply;
    {
      WEFT_SPAN("front:request", (id, ++id));
      reply = call(fd, line + "\r\n");
    }
    std::cout << reply << std::flush;
  }
}

void pass_on(int client, char** next) {
  const int fd = open_socket(connect, next);
  for (std::string line; !(line = read_line(client)).empty();) {
    WEFT_SPAN("middle:lookup");
    write_line(client, call(fd, line));
  }
  close(fd);
}

void answer(int client, char** /*next*/) {
  for (std::string line; !(line = read_line(client)).empty();) {
    WEFT_SPAN("back:query");
    scan_table(std::stoi(line));
    write_line(client, "+OK\r\n");
  }
}

[[noreturn]] void serve(char** own, void (*serve_one)(int, char**)) {
  const int listener = open_socket(bind, own);
  checked(listen(listener, 16), "listen");
  std::cout << "ready" << std::endl;
  for (;;) {
    std::thread([=, client = checked(accept(listener, nullptr, nullptr), "accept")] {
      serve_one(client, own + 2);
      close(client);
    }).detach();
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string tier = argc > 1 ? argv[1] : "";
  if (argc != (tier == "middle" ? 6 : 4) ||
      (tier != "front" && tier != "middle" && tier != "back")) {
    std::fputs("usage: tiers front|middle|back ADDRESS PORT [NEXT_ADDRESS NEXT_PORT]\n", stderr);
    return 2;
  }
  pthread_setname_np(pthread_self(), tier.c_str());
  if (tier != "front") serve(argv + 2, tier == "middle" ? pass_on : answer);
  be_front(argv + 2);
}
