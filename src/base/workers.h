#pragma once

#include <cstddef>
#include <functional>

namespace weft {

// The CPUs that this process may run on, but no more than `most`.
std::size_t usable_cpus(std::size_t most);

// Runs work(0) to work(count - 1), at the same time if threads can be had. When all have ended,
// rethrows the exception of the lowest that threw one.
void run_workers(std::size_t count, const std::function<void(std::size_t worker)>& work);

}  // namespace weft
