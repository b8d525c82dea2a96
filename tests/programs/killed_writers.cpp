// killed_writers KILLS: kills busy writers at random moments, beside one that is left alone.
// Prints each victim's pid and how many events it had finished, and last the healthy one's.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string_view>

namespace {

struct Shared {
  std::atomic<unsigned> finished;
  std::atomic<unsigned> healthy;
  std::atomic<bool> stopping;
};

// The text and the check follow from n, so a torn event shows.
[[noreturn]] void write_until_killed(Shared& shared) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz";
  for (unsigned n = 0;; ++n) {
    WEFT_EVENT("test:victim", (n, n), (text, kLetters.substr(n % 26, n % 50)), (check, ~n));
    shared.finished.store(n + 1, std::memory_order_release);
    // It is the recording's size that is limited here, not the chance of a kill inside an event.
    if (n == 3000) pause();
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  auto& shared = *static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t healthy = fork();
  if (healthy == 0) {
    for (; !shared.stopping; ++shared.healthy) {
      WEFT_EVENT("test:tick", (writer, 0U), (n, shared.healthy.load()));
      if (shared.healthy % 16 == 0) usleep(500);
    }
    _exit(0);
  }
  while (shared.healthy == 0) usleep(100);
  std::mt19937 random(1);
  for (long kill = std::strtol(argv[1], nullptr, 10); kill > 0; --kill) {
    shared.finished = 0;
    const sigevent fatal{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec soon{{}, {0, static_cast<long>(5'000 + random() % 30'000)}};
    const pid_t victim = fork();
    if (victim == 0) {
      // A timer's interrupt lands in the busy loop however loaded the machine is.
      timer_t timer{};
      WEFT_EVENT("test:born");
      timer_create(CLOCK_MONOTONIC, const_cast<sigevent*>(&fatal), &timer);
      timer_settime(timer, 0, &soon, nullptr);
      write_until_killed(shared);
    }
    waitpid(victim, nullptr, 0);
    std::printf("%d %u\n", victim, shared.finished.load());
  }
  shared.stopping = true;
  waitpid(healthy, nullptr, 0);
  std::printf("%d %u\n", healthy, shared.healthy.load());
}
