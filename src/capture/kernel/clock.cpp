#include "capture/kernel/clock.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/sandbox.h"
#include "capture/session/recording_clock.h"
#include "ftrace/switches.h"
#include "ring/counter.h"

namespace weft {
namespace {

// The kernel fills these in only if its scheduler clock is the TSC, and one that is stable: the
// same on every CPU.
std::optional<Scale> perf_tsc_scale() {
  if (!may_call(SYS_perf_event_open)) return std::nullopt;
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
  const std::optional<Scale> scale =
      tsc_scale_in(*static_cast<const perf_event_mmap_page*>(mapping));
  ::munmap(mapping, size);
  return scale;
}

// The kernel tells the time to a microsecond. The quickest of several readings counts.
KernelClock anchored(const ftrace::Instance& instance) {
  KernelClock clock;
  std::uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const std::uint64_t before = ring::read_clock(CLOCK_REALTIME);
    const std::uint64_t time = ftrace::time_in(instance);
    const std::uint64_t width = ring::read_clock(CLOCK_REALTIME) - before;
    if (width >= narrowest) continue;
    narrowest = width;
    clock.anchor = Ticks{time};
    clock.anchor_wall_ns = static_cast<std::int64_t>(before + width / 2);
  }
  return clock;
}

}  // namespace

std::optional<Scale> tsc_scale_in(const perf_event_mmap_page& page) {
  if (page.cap_user_time == 0 || page.time_mult == 0) return std::nullopt;
  const Scale scale{page.time_mult, page.time_shift};
  // trace-cmd keeps the multiplier in a signed 32-bit variable.
  if (scale.mult > INT32_MAX && scale.shift > 0) return Scale{scale.mult / 2, scale.shift - 1};
  return scale;
}

KernelClock KernelClock::of(const ftrace::Instance& instance) {
  const std::string name = instance.setting("trace_clock");
  if (name == kTscClock) return {.tsc_scale = perf_tsc_scale().value_or(Scale{.mult = 0})};
  const bool is_bare_count = name == "counter" || name == "uptime";
  return clock_id_of(name) || is_bare_count ? KernelClock{} : anchored(instance);
}

void KernelClock::apply_to(RecordingClock& clock) const {
  if (tsc_scale.mult != 0) clock.scale = tsc_scale;
  if (anchor_wall_ns == 0) return;
  // Until now the anchor, and so each wall reading, was on the clock that stood in for this one.
  const std::int64_t later_ns = anchor_wall_ns - clock.anchor_wall_ns;
  const std::uint64_t lead =
      static_cast<std::uint64_t>(anchor) - static_cast<std::uint64_t>(clock.anchor) - later_ns;
  for (WallReading& reading : clock.wall_readings)
    reading.at = Ticks{static_cast<std::uint64_t>(reading.at) + lead};
  clock.anchor_mono_ns += later_ns;
  clock.anchor = anchor;
  clock.anchor_wall_ns = anchor_wall_ns;
}

}  // namespace weft
