// bench_preload lock|read|poll|pipe: prints what one call that does not wait takes, in nanoseconds.

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>

namespace {

// The fastest of many short rounds, which other work on the machine hardly moves.
template <class Call>
void measure(Call call) {
  constexpr int kCalls = 1000;
  std::chrono::duration<double, std::nano> least = std::chrono::seconds(1);
  for (int round = 0; round < 300; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  std::printf("%.2f\n", least.count() / kCalls);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view what = argc > 1 ? argv[1] : "";
  // glibc's locks are cheaper in a process that has never had a second thread.
  std::thread([] {}).join();
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const int zeros = fileno(std::fopen("/dev/zero", "re"));
  const int poller = epoll_create1(0);
  epoll_event event{};
  if (what == "lock") measure([&] { pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex); });
  if (what == "read") measure([&] { return read(zeros, &event, 1); });
  if (what == "poll") measure([&] { return epoll_wait(poller, &event, 1, 0); });
  if (int ends[2]; what == "pipe" && pipe2(ends, O_NONBLOCK) == 0)
    measure([&] { return write(ends[1], &event, 1) + read(ends[0], &event, 1); });
}
