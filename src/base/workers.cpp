#include "base/workers.h"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace weft {

std::size_t usable_cpus(std::size_t most) {
  cpu_set_t allowed;
  // The call fails only if the machine has more CPUs than the set holds.
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return most;
  return std::min<std::size_t>(CPU_COUNT(&allowed), most);
}

void run_workers(std::size_t count, const std::function<void(std::size_t)>& work) {
  if (count == 0) return;
  std::vector<std::exception_ptr> failures(count);
  const auto run = [&](std::size_t worker) {
    try {
      work(worker);
    } catch (...) {
      failures[worker] = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  try {
    while (threads.size() + 1 < count) threads.emplace_back(run, threads.size() + 1);
  } catch (const std::system_error&) {
    // At a limit on threads, the rest run here.
  }
  run(0);
  for (std::size_t worker = threads.size() + 1; worker < count; ++worker) run(worker);
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace weft
