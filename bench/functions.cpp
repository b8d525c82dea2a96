// bench_functions CALLS: prints the CPU time of one call of a tiny function, in nanoseconds.

#include <cstdio>
#include <cstdlib>
#include <ctime>

// uftrace cannot patch a shorter one, nor one that starts by reading a global.
extern "C" [[gnu::noinline]] void tiny_function(volatile long* total, long number) {
  *total = *total / 2 + number;
}

static double cpu_ns() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

int main(int count, char** words) {
  const long calls = count > 1 ? std::strtol(words[1], nullptr, 10) : 1;
  volatile long total = 0;
  const double start = cpu_ns();
  for (long i = 0; i < calls; ++i) tiny_function(&total, i);
  std::printf("%.2f\n", (cpu_ns() - start) / static_cast<double>(calls));
}
