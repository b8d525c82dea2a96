// Loads for the watcher.
//
//   bench_watch stall             one of 100,000 fast spans burns 5 ms in rare_stall
//   bench_watch server SECONDS    a server and its client, as fast as they go; prints requests a
//   second bench_watch crowd SECONDS     2,000 threads that wait, 50 of them in slow spans
//   bench_watch idle SECONDS      one span, and then nothing

#include <sys/socket.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

[[gnu::always_inline]] inline void work(int steps) {
  for (int i = 0; i < steps; ++i) asm volatile("");
}

[[gnu::noinline]] void rare_stall() {
  for (const auto until = Clock::now() + 5ms; Clock::now() < until;) work(20'000);
}

[[gnu::noinline]] void usual_work() {
  work(3000);
}

void stall() {
  for (int i = 0; i < 100'000; ++i) {
    WEFT_SPAN("bench:request", (id, i));
    if (i == 60'000) rare_stall();
    usual_work();
  }
}

// One request in a thousand is slow, so that there is something to watch.
void server(Clock::duration duration) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) std::abort();
  const std::jthread serving([socket = ends[0]] {
    for (long id = 0; read(socket, &id, sizeof id) == sizeof id;) {
      WEFT_SPAN("bench:request", (id, id));
      work(id % 1000 == 0 ? 6'000'000 : 30'000);
      if (write(socket, &id, sizeof id) != sizeof id) std::abort();
    }
  });
  long id = 0;
  for (const auto until = Clock::now() + duration; Clock::now() < until; ++id) {
    if (write(ends[1], &id, sizeof id) < 0 || read(ends[1], &id, sizeof id) < 0) std::abort();
  }
  close(ends[1]);
  std::printf("%.0f\n", static_cast<double>(id) / std::chrono::duration<double>(duration).count());
}

void crowd(Clock::duration duration) {
  std::atomic<bool> is_over = false;
  std::vector<std::jthread> threads;
  threads.reserve(2000);
  for (int i = 0; i < 2000; ++i) {
    threads.emplace_back([&is_over, i] {
      { WEFT_SPAN("bench:start"); }
      while (i < 50 && !is_over) {
        WEFT_SPAN("bench:request");
        usual_work();
        std::this_thread::sleep_for(20ms + i * 2ms);
      }
      is_over.wait(false);
    });
  }
  std::this_thread::sleep_for(duration);
  is_over = true;
  is_over.notify_all();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view load = argc > 1 ? argv[1] : "";
  const std::chrono::seconds duration(argc > 2 ? std::strtol(argv[2], nullptr, 10) : 1);
  if (load == "stall") stall();
  if (load == "server") server(duration);
  if (load == "crowd") crowd(duration);
  if (load == "idle") {
    { WEFT_SPAN("bench:start"); }
    std::this_thread::sleep_for(duration);
  }
}
