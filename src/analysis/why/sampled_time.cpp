#include "analysis/why/sampled_time.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <tuple>

#include "recording/python.h"
#include "timeline/samples.h"

namespace weft::why {
namespace {

using State = Activity::State;
using Reason = Activity::Reason;

template <class Sights>
std::int64_t total_of(const Sights& sights) {
  std::int64_t ns = 0;
  for (const auto* sight : sights) ns += std::min(sight->ns, INT64_MAX - ns);
  return ns;
}

// When many spans are slow at once, most of a thread's ticks go unread. The rest stand for all, if
// they are many and from all over the time.
template <class Sights>
bool are_representative(const Sights& ticks, const Ranges& ranges) {
  constexpr std::size_t kEnough = 16;
  std::bitset<8> parts;
  std::size_t count = 0;
  for (const auto* tick : ticks) {
    count += tick->times.size();
    for (const auto& [begin, end] : tick->times) {
      const std::int64_t before = ranges.total_between(ranges.begin(), end - 1);
      parts.set(before / (ranges.total() / std::ssize(parts) + 1));
    }
  }
  return count >= kEnough && parts.count() >= parts.size() / 2;
}

// Only if the samples cover much of `ns`, or stand for it: the rest may have been anywhere.
template <class Sights>
void give_stack(Item& item, const Sights& sights, std::int64_t ns, bool stand_for_all = false) {
  // The time that ticks stand for is off by this much even if none is missing.
  constexpr std::int64_t kTwoTicks = 8'000'000;
  StackTally tally;
  for (const auto* sight : sights) tally.add(sight->stack, sight->ns);
  const std::int64_t covered = stand_for_all ? std::min(ns, total_of(sights)) : ns;
  if (tally.total() > covered / 3) {
    const auto [stack, in_it] = tally.main_stack();
    item.stack = stack;
    item.stack_ns = static_cast<std::int64_t>(static_cast<__int128>(item.ns) * in_it /
                                              std::max(tally.total(), covered - kTwoTicks));
  }
  std::map<std::string, std::int64_t> targets;
  for (const auto* sight : sights) {
    if ((targets[sight->activity.target] += sight->ns) > ns / 2)
      item.target = sight->activity.target;
  }
}

template <class Sights>
Ranges ranges_of(const Sights& sights, const Ranges& within) {
  std::vector<std::pair<std::int64_t, std::int64_t>> times;
  for (const auto* sight : sights)
    times.insert(times.end(), sight->times.begin(), sight->times.end());
  std::ranges::sort(times);
  Ranges ranges;
  for (const auto& [begin, end] : times)
    ranges.append(within, ranges.empty() ? begin : std::max(begin, ranges.end()), end);
  return ranges;
}

bool is_fault(Reason reason) {
  return reason == Reason::minor_fault || reason == Reason::major_fault;
}

}  // namespace

SampledTime::SampledTime(const Timeline& timeline, std::size_t machine, std::int32_t tid,
                         const Ranges& ranges, bool are_own_span)
    : ranges_(ranges), host_(timeline.machines[machine].name) {
  if (ranges.empty()) return;
  std::map<std::pair<Activity, Stack>, Sight*> known;
  std::int64_t states_until = INT64_MIN;
  const auto add = [&](const Sample& sample) {
    if (sample.activity.tid != tid) return;
    if (sample.activity.state == State::holding && sample.activity.target.empty())
      unlocks_.add(sample.stack(), ranges.total_between(sample.begin, sample.end));
    if (sample.activity.is_mark()) return;
    if (are_own_span && sample.sleeps_through(ranges.begin(), ranges.end())) return;
    const bool is_state = sample.activity.state != State::on_cpu;
    // Two recordings of one time must not count it twice.
    const std::int64_t begin = is_state ? std::max(sample.begin, states_until) : sample.begin;
    if (is_state) states_until = std::max(states_until, sample.end);
    const std::int64_t ns =
        is_state ? ranges.total_between(begin, sample.end)
        : sample.end > begin && ranges.total_between(sample.end - 1, sample.end) != 0
            ? std::min(sample.end - begin, ranges.total())
            : 0;
    if (ns == 0) return;
    Activity activity = sample.activity;
    activity.stack.clear();
    const auto [place, is_new] = known.try_emplace({std::move(activity), sample.stack()});
    if (is_new)
      place->second = &sights_.emplace_back(Sight{place->first.first, place->first.second});
    Sight& sight = *place->second;
    sight.ns += std::min(ns, ranges.total() - sight.ns);
    sight.times.emplace_back(begin, sample.end);
  };
  for (const Part& part : timeline.parts) {
    if (part.machine == machine)
      read_samples(timeline, part, ranges.begin(), ranges.end(), add, Marks::included);
  }
}

template <class Test>
SampledTime::Sights SampledTime::sights_where(Test test) const {
  Sights found;
  for (const Sight& sight : sights_) {
    if (test(sight.activity)) found.push_back(&sight);
  }
  return found;
}

// They agree in their state, reason, system call and other thread.
SampledTime::Entry SampledTime::entry_of(const Sights& sights) const {
  const Activity& first = sights[0]->activity;
  Entry entry{{.share = first.state == State::blocked    ? Share::blocked
                        : first.state == State::runnable ? Share::runnable
                                                         : Share::running,
               .who = {host_},
               .syscall = first.syscall,
               .is_in_fault = first.reason == Reason::major_fault,
               .ns = total_of(sights),
               .count = 1,
               .is_sampled = true,
               .reason = first.reason}};
  Item& item = entry.item;
  std::int64_t inferred_ns = 0;
  std::int64_t exact_ns = 0;
  for (const Sight* sight : sights) {
    inferred_ns += sight->activity.is_inferred ? sight->ns : 0;
    exact_ns += sight->activity.is_exact ? sight->ns : 0;
    item.is_uninterruptible |= sight->activity.is_uninterruptible;
  }
  item.evidence = inferred_ns > item.ns / 2 ? Evidence::inferred : Evidence::sampled;
  if (exact_ns > item.ns / 10 * 9) item.evidence = Evidence::traced;
  if (first.reason == Reason::minor_fault) item.stall = Stall::Kind::minor_faults;
  if (first.reason == Reason::throttled) {
    item.agent = Agent::throttle;
    item.throttle = first.is_inferred ? Throttle::real_time : Throttle::quota;
  }
  if (first.other_tid != 0) {
    item.agent = Agent::thread;
    item.who = {host_, first.other_comm, first.other_tid};
    entry.ranges = ranges_of(sights, ranges_);
  }
  return entry;
}

// Before the watcher's first look, only the thread's own samples show that it ran.
std::int64_t SampledTime::cpu_ns_between_states() const {
  const Ranges states = ranges_of(
      sights_where([](const Activity& it) { return it.state != State::on_cpu; }), ranges_);
  std::int64_t ns = 0;
  for (const Sight* sight :
       sights_where([](const Activity& it) { return it.state == State::on_cpu; })) {
    for (const auto& [begin, end] : sight->times) {
      const std::int64_t unseen =
          ranges_.total_between(begin, end) - states.total_between(begin, end);
      // The time after the tick is as likely to have been running as the time before it.
      const bool is_alone = states.total_between(end - 1, end) == 0;
      ns += std::min(is_alone ? end - begin : unseen, ranges_.total() - ns);
    }
  }
  return ns;
}

// The counters tell how long it ran, and the stacks on the CPU how that time divides.
void SampledTime::add_running(std::int64_t ns, std::vector<Entry>& entries) const {
  const bool ticks_tell = std::ranges::any_of(sights_, [](const Sight& sight) {
    return sight.activity.state == State::on_cpu && is_fault(sight.activity.reason);
  });
  const State telling = ticks_tell ? State::on_cpu : State::running;
  const std::int64_t whole =
      total_of(sights_where([&](const Activity& it) { return it.state == telling; }));
  std::int64_t rest = ns;
  for (const Reason reason : {Reason::minor_fault, Reason::major_fault, Reason::none}) {
    const Sights sights = sights_where(
        [&](const Activity& it) { return it.state == telling && it.reason == reason; });
    const auto part =
        static_cast<__int128>(ns) * total_of(sights) / std::max<std::int64_t>(whole, 1);
    const std::int64_t share =
        reason == Reason::none ? rest : std::min(rest, static_cast<std::int64_t>(part));
    if (share == 0) continue;
    rest -= share;
    const Sight plain;
    Item& item = entries.emplace_back(entry_of(sights.empty() ? Sights{&plain} : sights)).item;
    item.ns = share;
    const Sights ticks = sights_where([&](const Activity& it) {
      return it.state == State::on_cpu && (!ticks_tell || it.reason == reason);
    });
    give_stack(item, ticks, share, are_representative(ticks, ranges_));
  }
}

std::vector<SampledTime::Entry> SampledTime::entries() const {
  std::map<std::tuple<State, Reason, std::string, std::int32_t>, Sights> groups;
  std::int64_t running = 0;
  std::int64_t unknown = ranges_.total();
  for (const Sight& sight : sights_) {
    const Activity& it = sight.activity;
    if (it.state == State::on_cpu) continue;
    unknown -= sight.ns;
    if (it.state == State::running) {
      running += sight.ns;
    } else {
      groups[{it.state, it.reason, it.syscall, it.other_tid}].push_back(&sight);
    }
  }
  std::vector<Entry> entries;
  for (const auto& [key, sights] : groups) {
    Item& item = entries.emplace_back(entry_of(sights)).item;
    give_stack(item, sights, item.ns);
    if (!item.is_in_fault || !item.stack.empty()) continue;
    // A fast disk is done before a look is. The same faults are also seen on the CPU.
    const Sights faults = sights_where([](const Activity& it) {
      return it.reason == Reason::major_fault && it.state == State::on_cpu;
    });
    give_stack(item, faults, total_of(faults));
  }
  add_running(running + std::min(unknown, cpu_ns_between_states()), entries);
  return entries;
}

SampledTime::Sights SampledTime::ticks_in_faults(bool are_in_faults) const {
  return sights_where([&](const Activity& it) {
    return it.state == State::on_cpu && (it.reason == Reason::minor_fault) == are_in_faults;
  });
}

// The kernel's events miss faults that are few and slow, as those of huge pages are.
bool SampledTime::was_in_faults(const Item& running) const {
  const Sights faults = ticks_in_faults(true);
  if (total_of(faults) <= running.ns / 3 && !are_representative(faults, ranges_)) return false;
  const __int128 in_code = total_of(ticks_in_faults(false));
  return in_code * ranges_.total() / (in_code + total_of(faults)) < running.ns / 3;
}

void SampledTime::complete(Item& item, Ranges& agents_ranges) const {
  if (item.share == Share::running) {
    // The ticks cannot be told apart by system call.
    const bool is_plain = item.syscall.empty();
    if (is_plain && item.stall == Stall::Kind::none && was_in_faults(item)) {
      item.stall = Stall::Kind::minor_faults;
      item.evidence = Evidence::sampled;
    }
    const Sights ticks = ticks_in_faults(item.stall == Stall::Kind::minor_faults);
    if (item.ns >= total_of(ticks) / 2)
      give_stack(item, ticks, item.ns, is_plain && are_representative(ticks, ranges_));
  }
  if (item.share != Share::blocked) return;
  Sights waits = sights_where(
      [&](const Activity& it) { return it.state == State::blocked && it.syscall == item.syscall; });
  std::erase_if(waits, [&](const Sight* sight) {
    return !agents_ranges.empty() &&
           ranges_of(Sights{sight}, agents_ranges).total() <= sight->ns / 2;
  });
  // Other waits in the same call may be at other places.
  if (waits.empty() || item.ns < total_of(waits) / 2) return;
  give_stack(item, waits, item.ns);
  const Activity& longest = (*std::ranges::max_element(waits, {}, &Sight::ns))->activity;
  std::erase_if(waits,
                [&](const Sight* it) { return it->activity.other_tid != longest.other_tid; });
  if (longest.other_tid == 0 || total_of(waits) <= item.ns / 2) return;
  if (item.agent == Agent::thread && item.who.tid == longest.other_tid)
    item.reason = longest.reason;
  // A wait for the GIL times out, to ask the holder for it. Any other was never woken.
  const bool is_timeout =
      longest.target == kGil && (item.agent == Agent::irq || item.agent == Agent::softirq);
  if (item.agent != Agent::none && !is_timeout) return;
  Entry held = entry_of(waits);
  item.agent = Agent::thread;
  item.who = held.item.who;
  item.reason = longest.reason;
  item.evidence = Evidence::sampled;
  agents_ranges = std::move(held.ranges);
}

std::vector<Place> SampledTime::places() const {
  std::map<std::pair<bool, std::string>, std::map<Frame, std::int64_t>> functions;
  for (const Sight& sight : sights_) {
    if (sight.stack.empty()) continue;
    const Frame& frame = own_frame(sight.stack);
    functions[{sight.activity.state == State::on_cpu, frame.function}][frame] += sight.ns;
  }
  std::vector<Place> places;
  for (const auto& [key, lines] : functions) {
    Place& place = places.emplace_back(Place{
        std::ranges::max_element(lines, {}, [](const auto& line) { return line.second; })->first,
        key.first});
    for (const auto& [frame, ns] : lines) place.ns += std::min(ns, ranges_.total() - place.ns);
  }
  std::ranges::stable_sort(places, std::greater(), &Place::ns);
  return places;
}

Stack SampledTime::unlocked_at() const {
  return unlocks_.total() > ranges_.total() / 3 ? unlocks_.main_stack().first : Stack();
}

void SampledTime::note_obstacles(Lacks& lacks) const {
  const auto is_much = [this](Activity::Obstacle obstacle) {
    return total_of(sights_where([&](const Activity& it) { return it.obstacle == obstacle; })) >
           ranges_.total() / 20;
  };
  lacks.permission = is_much(Activity::Obstacle::not_permitted);
  lacks.sampler = is_much(Activity::Obstacle::no_sampler);
}

}  // namespace weft::why
