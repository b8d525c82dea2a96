#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/kernel_capture.h"

namespace weft {

// The kernel fills these in only if its scheduler clock is the TSC, and one that is stable: the
// same on every CPU.
std::optional<Scale> perf_tsc_scale() {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.exclude_kernel = 1;
  const Fd event(static_cast<int>(
      ::syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return std::nullopt;
  const std::size_t size = ::sysconf(_SC_PAGESIZE);
  void* mapping = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, event.get(), 0);
  if (mapping == MAP_FAILED) return std::nullopt;
  const auto* page = static_cast<const perf_event_mmap_page*>(mapping);
  Scale scale{page->cap_user_time != 0 ? page->time_mult : 0, page->time_shift};
  ::munmap(mapping, size);

  // trace-cmd keeps the multiplier in a signed 32-bit variable.
  if (scale.mult > INT32_MAX && scale.shift > 0) scale = {scale.mult / 2, scale.shift - 1};
  return scale.mult != 0 ? std::optional(scale) : std::nullopt;
}

}  // namespace weft
