// Plants a cause of slowness in a span, and prints what its culprit measured.
//
//   why_workload CASE MILLISECONDS
//
// All threads share the caller's CPU at real-time priorities, so each runs only when those above it
// are blocked, and the order of events is fixed however slow the machine is.

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/trace.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

struct Culprit {
  pid_t tid = 0;
  Duration took{};
};

Duration span_took{};

// Times the victim's span from outside.
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { span_took = Clock::now() - start_; }

 private:
  const Clock::time_point start_ = Clock::now();
};

long long nanoseconds(Duration duration) {
  return std::chrono::nanoseconds(duration).count();
}

void check(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  std::exit(1);
}

void become(const char* name, int priority) {
  pthread_setname_np(pthread_self(), name);
  const sched_param parameters{priority};
  check(sched_setscheduler(0, SCHED_FIFO, &parameters) == 0, "sched_setscheduler");
}

// A pipe that one thread waits on until another says so. Unlike a semaphore, it never spins.
class Signal {
 public:
  Signal() { check(pipe(ends_) == 0, "pipe"); }
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal() {
    for (const int end : ends_) close(end);
  }

  void give() const { check(write(ends_[1], "", 1) == 1, "write"); }
  void wait() const {
    char byte = 0;
    check(read(ends_[0], &byte, 1) == 1, "read");
  }

 private:
  int ends_[2] = {};
};

Culprit spin(Duration duration) {
  WEFT_SPAN("culprit:spin");
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < duration) {
  }
  return {gettid(), Clock::now() - start};
}

Culprit doze(Duration duration) {
  WEFT_SPAN("culprit:doze");
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(duration);
  return {gettid(), Clock::now() - start};
}

// Takes `mutex` in a new thread and keeps it through `work`.
std::jthread hold(const char* name, int priority, std::mutex& mutex, std::function<void()> work) {
  static const Signal has_it;
  std::jthread holder([=, &mutex, work = std::move(work)] {
    become(name, priority);
    const std::lock_guard lock(mutex);
    has_it.give();
    work();
  });
  has_it.wait();
  return holder;
}

void wait_for(std::mutex& mutex) {
  const Stopwatch stopwatch;
  WEFT_SPAN("victim:request");
  const std::lock_guard lock(mutex);
}

Culprit lock_holder(Duration duration) {
  Culprit culprit;
  std::mutex mutex;
  std::jthread holder = hold("holder", 10, mutex, [&] { culprit = spin(duration); });
  wait_for(mutex);
  holder.join();
  return culprit;
}

Culprit chain_of_two(Duration duration) {
  Culprit culprit;
  std::mutex outer;
  std::mutex inner;
  std::jthread root = hold("root", 10, inner, [&] { culprit = doze(duration); });
  std::jthread middle = hold("middle", 20, outer, [&] { const std::lock_guard lock(inner); });
  wait_for(outer);
  root.join();
  return culprit;
}

Culprit cpu_hog(Duration duration) {
  Culprit culprit;
  const Signal ready;
  const Signal go;
  std::jthread hog([&] {
    become("hog", 40);
    ready.give();
    go.wait();
    culprit = spin(duration);
  });
  ready.wait();
  {
    const Stopwatch stopwatch;
    WEFT_SPAN("victim:request");
    go.give();
  }
  hog.join();
  return culprit;
}

Culprit own_sleep(Duration duration) {
  const Stopwatch stopwatch;
  WEFT_SPAN("victim:request");
  return doze(duration);
}

Culprit slow_pipe(Duration duration) {
  constexpr int kPieces = 4;
  Culprit culprit;
  const Signal pipe;
  std::jthread writer([&] {
    become("writer", 10);
    pipe.give();
    for (int i = 0; i < kPieces; ++i) {
      culprit = {gettid(), culprit.took + doze(duration / kPieces).took};
      pipe.give();
    }
  });
  pipe.wait();
  {
    const Stopwatch stopwatch;
    WEFT_SPAN("victim:request");
    for (int i = 0; i < kPieces; ++i) pipe.wait();
  }
  writer.join();
  return culprit;
}

// For a host: takes the core from whatever else is on it.
Culprit lone_hog(Duration duration) {
  become("hog", 40);
  // Keeps the process's own start and end well apart from what it measures.
  std::this_thread::sleep_for(duration / 2);
  const Culprit culprit = spin(duration);
  std::this_thread::sleep_for(duration / 2);
  return culprit;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Culprit (*)(Duration)> cases = {
      {"lock", lock_holder}, {"chain", chain_of_two}, {"hog", cpu_hog},
      {"sleep", own_sleep},  {"pipe", slow_pipe},     {"lone-hog", lone_hog}};
  if (argc != 3 || !cases.contains(argv[1])) return 2;
  // A page that had to be read would be a cause too.
  check(mlockall(MCL_CURRENT) == 0, "mlockall");
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  check(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
  become("victim", 30);
  const Culprit culprit = cases.at(argv[1])(std::chrono::milliseconds(std::atoi(argv[2])));
  std::printf("{\"victim\":%d,\"span_ns\":%lld,\"tid\":%d,\"ns\":%lld}\n", gettid(),
              nanoseconds(span_took), culprit.tid, nanoseconds(culprit.took));
}
