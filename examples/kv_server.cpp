// A small key-value server with a latency problem: most requests take microseconds, and a few take
// tens of milliseconds. It brings its own clients.
//
//   weft record -- kv_server [SECONDS]
//   weft why --span kv:request

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr int kConnections = 4;
constexpr unsigned kKeys = 100'000;

struct Request {
  std::uint64_t id;
  unsigned key;
  bool is_write;
};

// Writes go to a log, which a compactor folds into the table now and then.
class Store {
 public:
  Store() {
    for (unsigned key = 0; key < kKeys; ++key)
      table_[key] = "the first value of key " + std::to_string(key);
  }

  std::string get(unsigned key) {
    const std::unique_lock lock = acquire();
    WEFT_SPAN("db:get", (key, key));
    if (const auto recent = log_.find(key); recent != log_.end()) return recent->second;
    WEFT_EVENT("db:log_miss", (key, key));
    return table_.at(key);
  }

  void put(unsigned key, std::string value) {
    const std::unique_lock lock = acquire();
    WEFT_SPAN("db:put", (key, key), (size, value.size()));
    log_[key] = std::move(value);
    WEFT_COUNTER("db:log_entries", log_.size());
  }

  void compact() {
    const std::unique_lock lock = acquire();
    WEFT_SPAN("db:compact", (entries, log_.size()));
    std::map<unsigned, std::string> rebuilt = table_;
    for (auto& [key, value] : log_) rebuilt[key] = std::move(value);
    table_ = std::move(rebuilt);
    log_.clear();
  }

 private:
  std::unique_lock<std::mutex> acquire() {
    WEFT_SPAN("db:lock");
    return std::unique_lock(mutex_);
  }

  std::mutex mutex_;
  std::map<unsigned, std::string> table_;
  std::map<unsigned, std::string> log_;
};

void name_thread(const std::string& name) {
  pthread_setname_np(pthread_self(), name.c_str());
}

void serve(int socket, Store& store) {
  for (Request request{}; recv(socket, &request, sizeof request, 0) == sizeof request;) {
    WEFT_SPAN("kv:request", (id, request.id), (method, request.is_write ? "PUT" : "GET"));
    std::string reply = "OK";
    if (request.is_write) {
      store.put(request.key, "written by request " + std::to_string(request.id));
    } else {
      reply = store.get(request.key);
    }
    send(socket, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
  close(socket);
}

void send_requests(int socket, const std::atomic<bool>& running,
                   std::atomic<std::uint64_t>& next_id) {
  std::minstd_rand random(socket);
  do {
    const Request request{next_id++, static_cast<unsigned>(random() % kKeys), random() % 5 == 0};
    char reply[64];
    WEFT_BEGIN("client:call", request.id);
    send(socket, &request, sizeof request, MSG_NOSIGNAL);
    recv(socket, reply, sizeof reply, 0);
    WEFT_END("client:call", request.id);
    std::this_thread::sleep_for(4ms);
  } while (running);
  close(socket);
}

}  // namespace

int main(int argc, char** argv) {
  const std::chrono::duration<double> duration(argc > 1 ? std::strtod(argv[1], nullptr) : 2);
  Store store;
  std::atomic<bool> running = true;
  std::atomic<std::uint64_t> next_id = 0;
  WEFT_PRINTF("serving %u keys on %d connections", kKeys, kConnections);

  std::vector<std::jthread> threads;
  for (int i = 0; i < kConnections; ++i) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) std::abort();
    threads.emplace_back([&store, i, socket = ends[0]] {
      name_thread("worker" + std::to_string(i));
      serve(socket, store);
    });
    threads.emplace_back([&, i, socket = ends[1]] {
      name_thread("client" + std::to_string(i));
      send_requests(socket, running, next_id);
    });
  }
  threads.emplace_back([&] {
    name_thread("compactor");
    do {
      store.compact();
      std::this_thread::sleep_for(200ms);
    } while (running);
  });

  std::this_thread::sleep_for(duration);
  running = false;
  threads.clear();
  std::printf("served %llu requests\n", static_cast<unsigned long long>(next_id));
}
