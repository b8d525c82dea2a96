// write CASE THREADS ROUNDS: times short rounds of one kind of event, each beside a round of the
// floor, and prints the medians as JSON.
// write rate PER_SECOND EVENTS: writes events with two ints, at that rate unless it is 0.
// write count CASE 0: prints how many instructions one event takes, with its call site.

#include <sched.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "write_lttng.h"
#define INTS(a, b) lttng_ust_tracepoint(bench, ints, a, b)
#define TEXT(a, string) lttng_ust_tracepoint(bench, text, a, string)
#define OFF(a, b) lttng_ust_tracepoint(bench, off, a, b)
#define SPAN(a)                          \
  lttng_ust_tracepoint(bench, begin, a); \
  lttng_ust_tracepoint(bench, end)
#elif defined(WITH_TRACY)
// Tracy has no event with fields. These are its cheapest ways to carry the same values.
#include <tracy/Tracy.hpp>
#define INTS(a, b) TracyPlot("ints", std::int64_t{a} << 32 | (b))
#define TEXT(a, string) TracyMessageC(string, std::strlen(string), a)
#define OFF(a, b) static_cast<void>(a)
#define SPAN(a)        \
  ZoneScopedN("span"); \
  ZoneValue(a)
#else
#include <weft/trace.h>
#define INTS(x, y) WEFT_EVENT("bench:ints", (a, x), (b, y))
#define TEXT(x, string) WEFT_EVENT("bench:text", (a, x), (text, string))
#define OFF(x, y) WEFT_EVENT("bench:off", (a, x), (b, y))
#define SPAN(x) WEFT_SPAN("bench:span", (a, x))
#endif

namespace {

using Clock = std::chrono::steady_clock;
constexpr const char* kText = "/api/v1/users/123456/preferences";
constexpr int kRound = 20'000;
constexpr std::size_t kFloorRing = 64 << 20;
constexpr std::size_t kColdMemory = 512 << 20;

std::uint64_t cycles() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  std::uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}

double cpu_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values.empty()
             ? 0
             : values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

template <class Work>
[[gnu::noinline]] double time_round(Work work) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < kRound; ++i) {
    work(i);
    asm volatile("" ::: "memory");
  }
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / kRound;
}

// The least that any tracer must do: read the counter, and store 12 bytes in a large ring.
class Floor {
 public:
  double time() {
    if (at_ + 12 * std::size_t{kRound} > ring_.size()) at_ = 0;
    char* const start = &ring_[at_];
    at_ += 12 * std::size_t{kRound};
    return time_round([start](int i) {
      const std::uint32_t event[] = {static_cast<std::uint32_t>(cycles()),
                                     static_cast<std::uint32_t>(i), 7};
      std::memcpy(start + 12 * std::size_t(i), event, sizeof event);
    });
  }

 private:
  std::vector<char> ring_ = std::vector<char>(kFloorRing, 1);
  std::size_t at_ = 0;
};

struct Samples {
  std::vector<double> ns, floor_ns, ratios, single_ns;
  double cpu_ns = 0;         // in events
  double thread_cpu_ns = 0;  // in all
};

class Writer {
 public:
  explicit Writer(std::string_view kind)
      : kind_(kind), cold_(kind == "miss" ? kColdMemory : 0, 1) {}

  double time(Samples& samples) {
    const char* volatile hidden = kText;
    const char* const text = hidden;
    if (kind_ == "ints") return time_round([](int i) { INTS(i, 7); });
    if (kind_ == "text") return time_round([text](int i) { TEXT(i, text); });
    if (kind_ == "span") return time_round([](int i) { SPAN(i); });
    if (kind_ == "off") return time_round([](int i) { OFF(i, 7); });
    if (kind_ != "miss") std::abort();
    return time_after_misses(samples);
  }

 private:
  void miss() {
    seed_ = seed_ * 6364136223846793005 + 1442695040888963407;
    cold_[(seed_ >> 20) % kColdMemory] = 2;
  }

  // What an event adds to a store that misses the cache; and single events, less the stopwatch.
  double time_after_misses(Samples& samples) {
    const double alone = time_round([this](int) { miss(); });
    const double both = time_round([this](int i) {
      miss();
      INTS(i, 7);
    });
    std::vector<double> ticks(kRound);
    const std::uint64_t first = cycles();
    const double each_ns = time_round([&](int i) {
      miss();
      const std::uint64_t start = cycles();
      INTS(i, 7);
      ticks[i] = static_cast<double>(cycles() - start);
    });
    const double ns_per_tick = each_ns * kRound / static_cast<double>(cycles() - first);
    for (const double count : ticks)
      samples.single_ns.push_back(count * ns_per_tick - samples.floor_ns.back());
    return both - alone;
  }

  std::string_view kind_;
  std::vector<char> cold_;
  std::uint64_t seed_ = 1;
};

void pin_to_nth_cpu(int nth) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  nth %= CPU_COUNT(&allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && nth-- != 0) CPU_CLR(cpu, &allowed);
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

void run_rounds(std::string_view kind, int threads, int rounds) {
  std::vector<Samples> all(threads);
  std::barrier together(threads);
  std::vector<std::jthread> writers;
  writers.reserve(threads);
  for (int t = 0; t < threads; ++t) {
    writers.emplace_back([&, t] {
      pin_to_nth_cpu(t);
      Samples& samples = all[t];
      Floor floor;
      Writer writer(kind);
      for (int round = 0; round < rounds; ++round) {
        together.arrive_and_wait();
        samples.floor_ns.push_back(floor.time());
        const double cpu_before = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
        samples.ns.push_back(writer.time(samples));
        samples.cpu_ns += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        samples.ratios.push_back(samples.ns.back() / samples.floor_ns.back());
        usleep(500);  // With every CPU writing, the recorder needs a turn.
      }
      samples.thread_cpu_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    });
  }
  writers.clear();
  const Samples& slowest =
      *std::max_element(all.begin(), all.end(), [](const Samples& a, const Samples& b) {
        return quantile(a.ratios, 0.5) < quantile(b.ratios, 0.5);
      });
  double tracer_threads_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
  for (const Samples& samples : all) tracer_threads_ns -= samples.thread_cpu_ns;
  std::printf(
      R"({"ns":%f,"floor_ns":%f,"ratio":%f,"p999_ns":%f,"writer_cpu_ns":%f,"events":%ld,"process_cpu_s":%f,)"
      R"("tracer_threads_cpu_s":%f})"
      "\n",
      quantile(slowest.ns, 0.5), quantile(slowest.floor_ns, 0.5), quantile(slowest.ratios, 0.5),
      quantile(slowest.single_ns, 0.999), slowest.cpu_ns / rounds / kRound,
      long{threads} * rounds * kRound, cpu_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9,
      tracer_threads_ns / 1e9);
  std::fflush(stdout);
}

#if defined(__x86_64__)
volatile long steps = 0;

// With the trap flag set, each instruction raises SIGTRAP.
template <class Work>
[[gnu::noinline]] long count_steps(Work work) {
  long least = LONG_MAX;
  for (int i = 0; i < 20; ++i) {
    steps = 0;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
    work(i);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100ULL);
    least = std::min(least, long{steps});
  }
  return least;
}

void count_instructions(std::string_view kind) {
  // A signal aborts a restartable sequence. So the kernel is told to forget the thread's area,
  // which goes on naming the CPU. No other thread writes there.
  pin_to_nth_cpu(0);
  auto* area =
      reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
  const std::uint32_t cpu = area->cpu_id;
  if (syscall(SYS_rseq, area, 32, RSEQ_FLAG_UNREGISTER, RSEQ_SIG) != 0) std::abort();
  area->cpu_id = cpu;
  std::signal(SIGTRAP, [](int) { steps = steps + 1; });
  const char* volatile hidden = kText;
  const char* const text = hidden;
  const long count = kind == "ints"   ? count_steps([](int i) { INTS(i, 7); })
                     : kind == "text" ? count_steps([text](int i) { TEXT(i, text); })
                     : kind == "span" ? count_steps([](int i) { SPAN(i); })
                                      : count_steps([](int i) { OFF(i, 7); });
  std::printf("{\"instructions\":%ld}\n", count - count_steps([](int) {}));
}
#else
void count_instructions(std::string_view) {
  std::puts("{}");
}
#endif

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

void run_at_rate(long per_second, long events) {
  const long faults = page_faults();
  const Clock::time_point start = Clock::now();
  for (long i = 0; i < events; ++i) {
    INTS(static_cast<int>(i), static_cast<int>(i * 7));
    if (per_second != 0 && i % 10'000 == 0) {
      std::this_thread::sleep_until(
          start +
          std::chrono::duration<double>(static_cast<double>(i) / static_cast<double>(per_second)));
    }
  }
  std::printf("{\"seconds\":%f,\"faults\":%ld}\n",
              std::chrono::duration<double>(Clock::now() - start).count(), page_faults() - faults);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const long first = std::strtol(argv[2], nullptr, 10);
  const long second = std::strtol(argv[3], nullptr, 10);
  if (std::string_view(argv[1]) == "rate") {
    run_at_rate(first, second);
  } else if (std::string_view(argv[1]) == "count") {
    count_instructions(argv[2]);
  } else {
    run_rounds(argv[1], static_cast<int>(first), static_cast<int>(second));
  }
}
