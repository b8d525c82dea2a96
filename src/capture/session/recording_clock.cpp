#include "capture/session/recording_clock.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/session/machine.h"
#include "ring/counter.h"

namespace weft {
namespace {

struct Reading {
  std::uint64_t ticks;
  std::int64_t reference_ns;
};

// Of many tries, the one where the least time passed around the reference's reading.
Reading read_together(std::int32_t clock, clockid_t reference) {
  Reading best{};
  std::uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 32; ++attempt) {
    const std::uint64_t before = read_machine_clock(clock);
    const std::uint64_t reference_ns = read_machine_clock(reference);
    const std::uint64_t width = read_machine_clock(clock) - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, static_cast<std::int64_t>(reference_ns)};
    }
  }
  return best;
}

// How far a clock is ahead of CLOCK_MONOTONIC.
std::int64_t lead_of(clockid_t clock) {
  const Reading both = read_together(CLOCK_MONOTONIC, clock);
  return both.reference_ns - static_cast<std::int64_t>(both.ticks);
}

// No suspend is shorter, and no error in measuring one is longer.
constexpr std::int64_t kShortestSuspendNs = 1'000'000;

std::int64_t time_suspended_ns() {
  const std::int64_t ns = lead_of(CLOCK_BOOTTIME);
  return std::abs(ns) < kShortestSuspendNs / 2 ? 0 : ns;
}

double hertz_between(Ticks start, std::int64_t start_mono_ns, const Reading& end) {
  return 1e9 * static_cast<double>(end.ticks - static_cast<std::uint64_t>(start)) /
         static_cast<double>(end.reference_ns - start_mono_ns);
}

bool tsc_is_invariant() {
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) != 0 && (edx & 1U << 8) != 0;
#else
  return false;
#endif
}

}  // namespace

std::optional<std::string> counter_objection() {
  constexpr bool kIsTsc = kCounterClock == kTscClock;
  const std::string_view counter = kIsTsc ? "the TSC" : "the generic timer";
  const std::string sources = "/sys/devices/system/clocksource/clocksource0/";
  const std::optional<std::string> current = try_read_file(sources + "current_clocksource");
  if (!current) return fmt::format("/sys does not say whether the kernel trusts {}", counter);
  if (trim(*current) == (kIsTsc ? "tsc" : "arch_sys_counter")) return std::nullopt;
  // A guest may prefer its host's clock. The kernel stops offering a TSC that it finds unstable.
  const std::string offered = " " + try_read_file(sources + "available_clocksource").value_or("");
  if (offered.find(" tsc ") != std::string::npos && tsc_is_invariant()) return std::nullopt;
  return fmt::format("the kernel does not trust {}, and keeps time with {}", counter,
                     trim(*current));
}

std::string readable_clocks() {
  return fmt::format("{}, mono, mono_raw, boot or tai", kCounterClock);
}

std::optional<std::int32_t> clock_id_of(const std::string& name) {
  if (name == kCounterClock) return ring::kCycleCounter;
  if (name == "mono") return CLOCK_MONOTONIC;
  if (name == "mono_raw") return CLOCK_MONOTONIC_RAW;
  if (name == "boot") return CLOCK_BOOTTIME;
  if (name == "tai") return CLOCK_TAI;
  return std::nullopt;
}

RecordingClock start_clock(const std::string& name, bool programs_only) {
  RecordingClock clock{.name = name};
  if (name.empty()) {
    clock.note = programs_only || kCounterClock == kTscClock
                     ? counter_objection().value_or("")
                     : "the kernel cannot stamp events with the generic timer";
    clock.name = clock.note.empty() ? kCounterClock : "mono";
  }
  const std::int32_t id = clock_id_of(clock.name).value_or(CLOCK_MONOTONIC);
  clock.slept_ns = time_suspended_ns();
  const ClockReading start = read_clocks(clock);
  clock.anchor = start.ticks;
  clock.anchor_mono_ns = start.mono_ns;
  clock.anchor_wall_ns = start.wall_ns;
  if (id == ring::kCycleCounter) {
    const timespec baseline{0, 500'000};
    while (monotonic_ns() - clock.anchor_mono_ns < baseline.tv_nsec)
      ::nanosleep(&baseline, nullptr);
    clock.scale = Scale::for_frequency(
        hertz_between(clock.anchor, clock.anchor_mono_ns, read_together(id, CLOCK_MONOTONIC)));
  }
  return clock;
}

void refine_clock(RecordingClock& clock) {
  if (clock_id_of(clock.name) != ring::kCycleCounter) return;
  const RecordingClock::Stretch stretch = clock.since_suspend.value_or(
      RecordingClock::Stretch{clock.anchor, clock.anchor_mono_ns, clock.slept_ns});
  const Reading now = read_together(ring::kCycleCounter, CLOCK_MONOTONIC);
  const std::int64_t slept_ns = time_suspended_ns();
  if (std::abs(slept_ns - stretch.slept_ns) >= kShortestSuspendNs) {
    const ClockReading awake = read_clocks(clock);
    clock.since_suspend = {awake.ticks, awake.mono_ns, slept_ns};
    return;
  }
  const std::int64_t length_ns = now.reference_ns - stretch.start_mono_ns;
  if (length_ns < std::max(clock.measured_over_ns, kShortestSuspendNs)) return;
  const double hertz = hertz_between(stretch.start, stretch.start_mono_ns, now);
  // A counter that has jumped, as a migrated guest's may, leaves the old rate the better one.
  if (std::abs(hertz / static_cast<double>(clock.scale.frequency()) - 1) >= 0.05) return;
  clock.scale = Scale::for_frequency(hertz);
  clock.measured_over_ns = length_ns;
}

ClockReading read_clocks(const RecordingClock& clock) {
  const std::optional<std::int32_t> id = clock_id_of(clock.name);
  const Reading now = read_together(id.value_or(CLOCK_MONOTONIC), CLOCK_MONOTONIC);
  // A clock that only the kernel can read keeps the distance that it had at the anchor.
  const std::uint64_t lead =
      id ? 0 : static_cast<std::uint64_t>(clock.anchor) - clock.anchor_mono_ns;
  return {Ticks{now.ticks + lead}, now.reference_ns, now.reference_ns + lead_of(CLOCK_REALTIME)};
}

Ticks now_on(const RecordingClock& clock) {
  return Ticks{read_machine_clock(clock_id_of(clock.name).value_or(CLOCK_MONOTONIC))};
}

}  // namespace weft
