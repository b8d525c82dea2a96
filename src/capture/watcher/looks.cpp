#include "capture/watcher/looks.h"

#include <algorithm>

#include "base/units.h"

namespace weft {
namespace {

using State = Activity::State;
using Reason = Activity::Reason;

// The CPU time of a running thread moves at least this often.
constexpr std::int64_t kLongestTick = 12 * kMillisecond;
// A thread that faults more often than this does little else.
constexpr std::int64_t kNsBetweenManyFaults = 3000;

// Time that the counters have shown, and that still needs a place.
struct Owed {
  std::int64_t running = 0;
  std::int64_t queued = 0;
  std::int64_t throttled = 0;
  // What has happened since its CPU time last moved, and so may explain time that is left over.
  bool is_off_cpu = false;
  bool has_slept = false;
};

std::int64_t take_up_to(std::int64_t& owed, std::int64_t most) {
  const std::int64_t taken = std::clamp<std::int64_t>(owed, 0, most);
  owed -= taken;
  return taken;
}

// Whether the looks end with a thread that wants to run and has not for longer than a tick.
bool ends_stalled(std::span<const Look> looks) {
  const Look& last = looks.back();
  const auto moved = std::find_if(looks.rbegin(), looks.rend(), [&](const Look& look) {
    return look.wait != nullptr || look.times != last.times;
  });
  return moved != looks.rbegin() && last.ns - std::prev(moved)->ns > kLongestTick;
}

// Adds the slices between two looks, the latest first.
void account_between(const Look& from, const Look& to, Owed& owed, std::vector<Slice>& slices) {
  // A sleeping thread's counters are up to date.
  if (to.wait != nullptr) owed = {};
  const std::int64_t ran = to.times.cpu_ns - from.times.cpu_ns;
  const bool has_switched = to.times.switches_in != from.times.switches_in;
  owed.running += ran;
  owed.queued += to.times.queued_ns - from.times.queued_ns;
  owed.throttled += to.throttled_ns - from.throttled_ns;

  const bool sleeps = to.wait != nullptr || (from.wait == nullptr && to.sleeps != from.sleeps);
  const bool may_sleep = sleeps || owed.has_slept;
  owed.has_slept = sleeps || (owed.has_slept && ran == 0);

  std::int64_t rest = to.ns - from.ns;
  const std::int64_t running = take_up_to(owed.running, rest);
  std::int64_t queued = take_up_to(owed.queued, rest -= running);
  rest -= queued;
  // The kernel does not count every kind of throttling as time in the queue.
  if (from.wait == nullptr && to.wait == nullptr &&
      (has_switched ? owed.throttled >= queued + rest : owed.is_off_cpu && !may_sleep)) {
    queued += std::exchange(rest, 0);
  }
  const bool is_throttled = take_up_to(owed.throttled, queued) > queued / 2;
  // Other threads of the cgroup may be throttled while this one runs.
  if (queued == 0 && ran != 0 && !has_switched) owed.throttled = 0;
  owed.is_off_cpu = has_switched || (owed.is_off_cpu && ran == 0);

  std::int64_t end = to.ns;
  const auto add = [&](std::int64_t ns, State state, Reason reason, const Sight* wait = nullptr) {
    if (ns > 0) slices.push_back({end - ns, end, state, reason, wait});
    end -= ns;
  };
  const std::int64_t in_later_wait = to.wait == nullptr ? 0 : from.wait ? rest / 2 : rest;
  add(in_later_wait, State::blocked, Reason::none, to.wait.get());
  rest -= in_later_wait;
  if (from.wait == nullptr) {
    // If it has not slept, a host or an interrupt had its CPU, or no tick has come yet.
    const bool has_faulted = to.major_faults != from.major_faults;
    if (!may_sleep) end -= std::exchange(rest, 0);
    add(rest, State::blocked, has_faulted ? Reason::major_fault : Reason::none);
  }
  const auto faults = static_cast<std::int64_t>(to.minor_faults - from.minor_faults);
  add(running, State::running,
      faults * kNsBetweenManyFaults >= running ? Reason::minor_fault : Reason::none);
  add(queued, State::runnable, is_throttled ? Reason::throttled : Reason::none);
  if (from.wait != nullptr) add(rest, State::blocked, Reason::none, from.wait.get());
}

}  // namespace

std::vector<Slice> account_for(std::span<const Look> looks) {
  std::vector<Slice> slices;
  if (looks.size() < 2) return slices;
  Owed owed{.is_off_cpu = ends_stalled(looks)};
  for (std::size_t i = looks.size() - 1; i != 0; --i)
    account_between(looks[i - 1], looks[i], owed, slices);
  std::vector<Slice> joined;
  for (auto slice = slices.rbegin(); slice != slices.rend(); ++slice) {
    Slice* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && last->end == slice->begin && last->state == slice->state &&
        last->reason == slice->reason && last->wait == slice->wait) {
      last->end = slice->end;
    } else {
      joined.push_back(*slice);
    }
  }
  return joined;
}

}  // namespace weft
