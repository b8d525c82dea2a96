// profile_workload sleeps ROUNDS: a thread sleeps 20 ms and hands a job to another, which takes
//   5 ms over it. Prints how long that took by the program's own clock, as JSON.
// profile_workload spans COUNT PER_SECOND: writes empty spans at that rate.

#include <pthread.h>
#include <unistd.h>
#include <weft/trace.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

long nanoseconds_since(Clock::time_point start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

class Channel {
 public:
  Channel() {
    if (pipe(ends_) != 0) std::abort();
  }
  void send(long job) const {
    if (write(ends_[1], &job, sizeof job) != sizeof job) std::abort();
  }
  long receive() const {
    long job = 0;
    if (read(ends_[0], &job, sizeof job) != sizeof job) std::abort();
    return job;
  }

 private:
  int ends_[2] = {};
};

void sleep_and_hand_off(long rounds) {
  const Channel jobs;
  const Channel answers;
  std::thread worker([&] {
    pthread_setname_np(pthread_self(), "worker");
    for (long i = 0; i < rounds; ++i) {
      const long job = jobs.receive();
      WEFT_EVENT("work:taken", (job, job));
      std::this_thread::sleep_for(milliseconds(5));
      WEFT_END("work:job", job);
      answers.send(job);
    }
  });
  pthread_setname_np(pthread_self(), "sleeper");
  long slept = 0;
  long waited = 0;
  for (long job = 0; job < rounds; ++job) {
    Clock::time_point start = Clock::now();
    {
      WEFT_SPAN("work:sleep", (job, job));
      std::this_thread::sleep_for(milliseconds(20));
    }
    slept += nanoseconds_since(start);
    start = Clock::now();
    WEFT_BEGIN("work:job", job);
    WEFT_EVENT("work:queued", (job, job));
    jobs.send(job);
    answers.receive();
    waited += nanoseconds_since(start);
  }
  worker.join();
  std::fprintf(stderr, "{\"slept\":%ld,\"waited\":%ld}\n", slept, waited);
}

void write_spans(long count, double per_second) {
  const Clock::time_point start = Clock::now();
  for (long i = 0; i < count; ++i) {
    if (i % 4096 == 0) {
      std::this_thread::sleep_until(
          start + std::chrono::duration<double>(static_cast<double>(i) / per_second));
    }
    WEFT_SPAN("work:empty", (n, static_cast<int>(i)));
  }
  std::fprintf(stderr, "{\"took\":%ld}\n", nanoseconds_since(start));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view verb = argc > 2 ? argv[1] : "";
  if (verb == "sleeps") {
    sleep_and_hand_off(std::strtol(argv[2], nullptr, 10));
  } else if (verb == "spans" && argc == 4) {
    write_spans(std::strtol(argv[2], nullptr, 10), std::strtod(argv[3], nullptr));
  } else {
    return 2;
  }
}
