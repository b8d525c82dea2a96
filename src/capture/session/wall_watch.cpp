#include "capture/session/wall_watch.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

#include "base/error.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "ring/counter.h"

namespace weft {
namespace {

constexpr std::int64_t kLeastStepNs = 100'000;
constexpr std::size_t kMostReadings = 4096;

void forget_smallest_step(RecordingClock& clock) {
  std::vector<WallReading>& readings = clock.wall_readings;
  const auto size_at = [&](auto reading) {
    const WallReading& before = reading[-1];
    return std::abs(reading->wall_ns - before.wall_ns - clock.scale.since(before.at, reading->at));
  };
  auto smallest = readings.begin() + 1;
  for (auto reading = smallest; reading + 1 != readings.end(); ++reading) {
    if (size_at(reading) < size_at(smallest)) smallest = reading;
  }
  readings.erase(smallest);
}

}  // namespace

WallWatch::WallWatch(const RecordingClock& clock)
    : timer_(::timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK)),
      distance_ns_(clock.anchor_wall_ns - clock.anchor_mono_ns) {
  if (!timer_) fail_errno("cannot create a timer");
  const itimerspec never{.it_value = {.tv_sec = std::int64_t{1} << 33}};
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, nullptr);
}

bool WallWatch::check(RecordingClock& clock) {
  std::uint64_t expiries = 0;
  std::ignore = ::read(timer_.get(), &expiries, sizeof expiries);
  const auto is_step = [this](std::int64_t distance_ns) {
    return std::abs(distance_ns - distance_ns_) >= kLeastStepNs;
  };
  // A quick look first. It errs if this thread is held up between the two readings.
  if (!is_step(static_cast<std::int64_t>(ring::read_clock(CLOCK_REALTIME)) - monotonic_ns()))
    return false;
  const ClockReading now = read_clocks(clock);
  if (!is_step(now.wall_ns - now.mono_ns)) return false;
  distance_ns_ = now.wall_ns - now.mono_ns;
  // `tai` is set back with the wall clock.
  std::erase_if(clock.wall_readings, [&](const WallReading& old) { return old.at >= now.ticks; });
  clock.wall_readings.push_back({now.ticks, now.wall_ns});
  if (clock.wall_readings.size() > kMostReadings) forget_smallest_step(clock);
  return true;
}

}  // namespace weft
