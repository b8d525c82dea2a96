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
  const auto room = [&](const Look& look, std::int64_t first, std::int64_t last) {
    return look.wait != nullptr ? std::min(last, to.ns) - std::max(first, from.ns) : 0;
  };
  const std::int64_t earlier_room = room(from, from.ns, from.awake_after);
  const std::int64_t in_later_wait = take_up_to(
      rest, std::min(room(to, to.awake_before, to.ns), std::max(rest / 2, rest - earlier_room)));
  const std::int64_t in_earlier_wait = take_up_to(rest, earlier_room);
  add(in_later_wait, State::blocked, Reason::none, to.wait.get());
  // If it has not slept, a host or an interrupt had its CPU, or no tick has come yet.
  if (!may_sleep) end -= std::exchange(rest, 0);
  add(rest, State::blocked,
      to.major_faults != from.major_faults ? Reason::major_fault : Reason::none);
  const auto faults = static_cast<std::int64_t>(to.minor_faults - from.minor_faults);
  add(running, State::running,
      faults * kNsBetweenManyFaults >= running ? Reason::minor_fault : Reason::none);
  add(queued, State::runnable, is_throttled ? Reason::throttled : Reason::none);
  add(in_earlier_wait, State::blocked, Reason::none, from.wait.get());
}

std::vector<Slice> joined(const std::vector<Slice>& slices) {
  std::vector<Slice> all;
  for (const Slice& slice : slices) {
    Slice* last = all.empty() ? nullptr : &all.back();
    if (last != nullptr && last->end == slice.begin && last->state == slice.state &&
        last->reason == slice.reason && last->wait == slice.wait &&
        last->is_exact == slice.is_exact) {
      last->end = slice.end;
    } else {
      all.push_back(slice);
    }
  }
  return all;
}

// The first of some stretches in order that ends after `time`.
template <class Stretch>
const Stretch* first_after(std::span<const Stretch> stretches, std::int64_t time) {
  const auto found = std::ranges::upper_bound(stretches, time, {}, &Stretch::end);
  return found != stretches.end() ? &*found : nullptr;
}

// What the thread did from `begin` to `end`, within an exact wait. `guess` is the looks' account.
Slice within(const ExactWait& wait, std::span<const Look> looks, const Slice* guess,
             std::int64_t begin, std::int64_t end) {
  const auto first = std::ranges::lower_bound(looks, wait.begin, {}, &Look::ns);
  const auto last = std::ranges::upper_bound(looks, wait.end, {}, &Look::ns);
  const bool is_between_looks = first != last && begin >= first->ns && end <= last[-1].ns;
  if (guess != nullptr && (guess->state == State::runnable ||
                           (is_between_looks && (guess->state == State::running || guess->wait)))) {
    return {begin, end, guess->state, guess->reason, guess->wait, guess->wait != nullptr};
  }
  const Sight* sight = &wait.sight;
  for (auto look = first; look != last && (sight == &wait.sight || look->ns <= end); ++look) {
    if (look->wait && !look->wait->stack.empty()) sight = look->wait.get();
  }
  return {begin, end, State::blocked, Reason::none, sight, true};
}

}  // namespace

std::vector<Slice> account_for(std::span<const Look> looks) {
  std::vector<Slice> slices;
  if (looks.size() < 2) return slices;
  Owed owed{.is_off_cpu = ends_stalled(looks)};
  for (std::size_t i = looks.size() - 1; i != 0; --i)
    account_between(looks[i - 1], looks[i], owed, slices);
  std::ranges::reverse(slices);
  return joined(slices);
}

// Between two looks, the counters give the amounts and the order is a guess. So running time that
// a wait pushes out goes where sleep was put in error.
std::vector<Slice> account_for(std::span<const Look> looks, std::span<const ExactWait> waits) {
  const std::vector<Slice> guesses = account_for(looks);
  std::vector<std::int64_t> cuts;
  for (const Slice& slice : guesses) cuts.insert(cuts.end(), {slice.begin, slice.end});
  for (const ExactWait& wait : waits) cuts.insert(cuts.end(), {wait.begin, wait.end});
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

  std::vector<Slice> slices;
  std::vector<std::size_t> misplaced;
  std::int64_t pushed_out = 0;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    const std::int64_t begin = cuts[i - 1];
    const std::int64_t end = cuts[i];
    const Slice* guess = first_after<Slice>(guesses, begin);
    if (guess != nullptr && guess->begin > begin) guess = nullptr;
    if (const ExactWait* wait = first_after(waits, begin); wait && wait->begin <= begin) {
      const Slice& slice = slices.emplace_back(within(*wait, looks, guess, begin, end));
      if (guess != nullptr && guess->state == State::running && slice.state != State::running)
        pushed_out += end - begin;
    } else if (guess != nullptr) {
      const ExactWait* near = first_after(waits, guess->begin - kMillisecond);
      if (guess->state == State::blocked && near != nullptr &&
          near->begin < guess->end + kMillisecond && end - begin < kLongestTick) {
        misplaced.push_back(slices.size());
      }
      slices.push_back({begin, end, guess->state, guess->reason, guess->wait});
    }
  }
  for (const std::size_t place : misplaced) {
    Slice& slice = slices[place];
    if (pushed_out < (slice.end - slice.begin) / 2) continue;
    pushed_out -= slice.end - slice.begin;
    slice = {slice.begin, slice.end, State::running};
  }
  return joined(slices);
}

}  // namespace weft
