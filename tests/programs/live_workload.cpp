// Work for the tests and benchmarks of live commands. Run it without arguments for its modes.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weft/trace.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr const char* kUsage = R"(usage: live_workload MODE
  flood THREADS COUNT RATE  COUNT events from each thread, at RATE a second (-1: flat out)
  quiet user|kernel RATE    floods CPU 0 until stdin ends; each number read is a CPU for one event
  relay COUNT               two threads take turns, with every kind of tracepoint
  processes COUNT           each names itself, writes an event and lives for 1 ms
  stamp TEXT                prints the lines of stdin that hold TEXT, after the time they came
)";

std::atomic<bool> stopping = false;

long now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// `place` counts the CPUs that the process was allowed at its start, and wraps around.
void move_to_cpu(long place) {
  static const std::vector<int> allowed = [] {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    std::vector<int> cpus;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
    }
    return cpus;
  }();
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(allowed[place % allowed.size()], &set);
  sched_setaffinity(0, sizeof set, &set);
}

// In bursts of a millisecond's share.
template <class Emit>
void at_rate(long count, long rate, Emit emit) {
  const long burst = rate < 0 ? 1000 : rate / 1000 + 1;
  const long start = now_ns();
  for (long n = 0; n < count && rate != 0 && !stopping;) {
    for (const long end = std::min(count, n + burst); n < end; ++n) emit(n);
    const long early = rate < 0 ? 0 : start + static_cast<long>(1e9 * n / rate) - now_ns();
    if (early > 0) usleep(early / 1000);
  }
}

void flood(int threads, long count, long rate) {
  std::vector<std::jthread> all;
  all.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    all.emplace_back([=] {
      at_rate(count, rate, [=](int n) { WEFT_EVENT("live:flood", (thread, thread), (n, n)); });
    });
  }
}

// A kernel event is a failing lseek. A quiet one has `whence` 7, and the time as its offset.
void quiet(bool kernel, long rate) {
  move_to_cpu(0);
  const std::jthread flooder([=] {
    at_rate(INT32_MAX, rate, [=](int n) {
      if (kernel) {
        lseek(-1, n, 0);
      } else {
        WEFT_EVENT("live:flood", (thread, 0), (n, n));
      }
    });
  });
  for (char line[32]; std::fgets(line, sizeof line, stdin) != nullptr;) {
    move_to_cpu(std::atol(line));
    if (kernel) {
      lseek(-1, now_ns(), 7);
    } else {
      WEFT_EVENT("live:quiet", (sent, now_ns()));
    }
  }
  stopping = true;
}

void relay(int count) {
  std::atomic<int> turn = 0;
  const auto runner = [&](int side) {
    prctl(PR_SET_NAME, side == 0 ? "left" : "right");
    move_to_cpu(side);
    for (int n = side; n < count; n += 2) {
      turn.wait(n - 1);
      if (n != 0) WEFT_END("relay:baton", n - 1);
      {
        WEFT_SPAN("relay:leg", (n, n), (text, std::string(n % 40, 'x')));
        WEFT_COUNTER("relay:done", n / 2.0);
        if (n > count / 2) WEFT_PRINTF("leg %d of %s", n, "the second half");
      }
      WEFT_BEGIN("relay:baton", n);
      turn = n + 1;
      turn.notify_one();
    }
  };
  const std::jthread left(runner, 0);
  const std::jthread right(runner, 1);
}

void processes(int count) {
  constexpr int kAtOnce = 8;
  for (int n = 0; n < count; ++n) {
    if (n >= kAtOnce) wait(nullptr);
    if (fork() != 0) continue;
    prctl(PR_SET_NAME, ("brief" + std::to_string(n)).c_str());
    WEFT_EVENT("live:brief", (n, n), (pid, getpid()));
    lseek(-getpid(), n, 0);
    usleep(1000);
    _exit(0);
  }
  while (wait(nullptr) > 0) {
  }
}

void stamp(const char* wanted) {
  for (char line[4096]; std::fgets(line, sizeof line, stdin) != nullptr;) {
    if (std::strstr(line, wanted) != nullptr) std::printf("%ld %s", now_ns(), line);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto is = [&](std::string_view mode, int arguments) {
    return argc == 2 + arguments && argv[1] == mode;
  };
  if (is("flood", 3)) {
    flood(std::atoi(argv[2]), std::atol(argv[3]), std::atol(argv[4]));
  } else if (is("quiet", 2)) {
    quiet(std::string_view(argv[2]) == "kernel", std::atol(argv[3]));
  } else if (is("relay", 1)) {
    relay(std::atoi(argv[2]));
  } else if (is("processes", 1)) {
    processes(std::atoi(argv[2]));
  } else if (is("stamp", 1)) {
    stamp(argv[2]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
}
