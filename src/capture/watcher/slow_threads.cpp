#include "capture/watcher/slow_threads.h"

#include <sys/resource.h>

#include <algorithm>

#include "capture/session/machine.h"
#include "ring/counter.h"

namespace weft {
namespace {

// Looks are this part of a span's age apart, within these bounds. A running thread keeps only its
// last few samples.
constexpr std::int64_t kLooksInAnAge = 16;
constexpr std::int64_t kShortestPeriod = 900'000;
constexpr std::int64_t kLongestPeriodAwake = 8 * kMillisecond;
constexpr std::int64_t kLongestPeriod = 40 * kMillisecond;

constexpr std::int64_t kPartOfACore = 33;
constexpr std::int64_t kBurstOfLooks = 50 * kMillisecond;
// A first look at a large program on a slow disk is costly, and must not blind it for long.
constexpr std::int64_t kDeepestDebt = 2 * kMillisecond;
constexpr std::int64_t kKeptUnused = 5 * kSecond;
constexpr std::int64_t kWaitsKept = 20 * kMillisecond;
constexpr std::size_t kMostIdsFollowed = 256;

// Each takes four descriptors. The command was forked before this, and keeps its own limit.
std::size_t most_watched_threads() {
  constexpr rlim_t kWanted = 32768;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kWanted));
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return std::min(limit.rlim_cur, kWanted) / 16;
}

std::int64_t period_at(std::int64_t age) {
  return std::clamp(age / kLooksInAnAge, kShortestPeriod, kLongestPeriod);
}

std::int64_t own_cpu_ns() {
  return static_cast<std::int64_t>(ring::read_clock(CLOCK_THREAD_CPUTIME_ID));
}

}  // namespace

SlowThreads::SlowThreads(const SegmentFile& segment, const RecordingClock& clock,
                         const Abilities& abilities, const RecordOptions& options)
    : shared_{segment, clock, abilities, options.program.preloads},
      most_threads_(most_watched_threads()),
      outsiders_(options.attach, segment_name(segment.layout().token), most_threads_),
      attached_at_(shared_.now()),
      allowance_(kBurstOfLooks) {}

std::unique_ptr<WatchedThread> SlowThreads::open(pid_t tid) {
  ThreadFiles files(tid);
  const std::string status = files.text_of("status");
  const auto pid = static_cast<pid_t>(status_number(status, "Tgid"));
  if (pid <= 0) return nullptr;
  std::shared_ptr<WatchedProcess> process = processes_[pid].lock();
  if (!process) {
    // A program can write any thread's id, and an id may be in new hands. Of a process whose
    // mappings are hidden, the watcher sees only what anyone can.
    if (!outsiders_.has(pid) && !files.may_map(segment_name(shared_.segment.layout().token)))
      return nullptr;
    processes_[pid] = process = std::make_shared<WatchedProcess>(shared_.modules, pid, tid);
  }
  const long vtid = status_number(status, "NSpid");
  return std::make_unique<WatchedThread>(shared_, std::move(files), vtid > 0 ? vtid : tid, process);
}

// Null if it cannot be watched for now.
SlowThreads::Entry* SlowThreads::entry_of(pid_t tid, std::int64_t alive_at) {
  if (const auto known = entries_.find(tid); known != entries_.end()) {
    // One that seemed gone may have been in an exec.
    Entry& entry = known->second;
    if (entry.thread || entry.is_active || alive_at <= entry.opened_at) return &entry;
    entries_.erase(known);
  }
  if (tid <= 0 || entries_.size() >= most_threads_ || allowance_ <= 0) return nullptr;
  const std::int64_t began = own_cpu_ns();
  Entry& entry = entries_[tid] = {
      .thread = open(tid), .opened_at = shared_.turn_began, .used_at = shared_.turn_began};
  allowance_ -= own_cpu_ns() - began;
  return &entry;
}

SlowThreads::Entry* SlowThreads::entry_of_key(std::uint32_t key, std::int64_t alive_at) {
  return entry_of(shared_.segment.outer_tid(key), alive_at);
}

void SlowThreads::activate(Entry& entry, std::int64_t since) {
  has_seen_work_ = true;
  entry.used_at = shared_.turn_began;
  entry.since = entry.is_active ? std::min(entry.since, since) : since;
  if (!std::exchange(entry.is_active, true)) active_.push_back(&entry);
}

void SlowThreads::drop_concluded() {
  for (Entry* entry : active_)
    entry->is_active = entry->thread && (entry->thread->is_watched() || entry->span_ended_at);
  std::erase_if(active_, [](const Entry* entry) { return !entry->is_active; });
}

void SlowThreads::want(Entry& entry, std::int64_t since, std::int64_t period,
                       bool is_only_suspect) {
  if (!entry.thread) return;
  if (std::exchange(entry.wanted_in, turn_) != turn_) {
    entry.period = period;
    entry.is_only_suspect = is_only_suspect;
  }
  activate(entry, since);
  entry.period = std::min(entry.period, period);
  entry.is_only_suspect &= is_only_suspect;
}

// Any thread may be working for a span with an id. The likely ones are the one that began it, and
// those that have ended others of its name.
void SlowThreads::want_threads_of_ids(SpanScanner& scanner, std::vector<std::uint32_t>& gone) {
  const std::int64_t now = shared_.turn_began;
  std::vector<std::uint32_t> names;
  std::size_t followed = 0;
  for (auto span = scanner.with_ids().rbegin();
       span != scanner.with_ids().rend() && followed < kMostIdsFollowed; ++span) {
    const std::int64_t begin = shared_.ns_at(span->begin);
    if (now - begin < kSlow) continue;
    ++followed;
    const std::vector<std::uint32_t>& enders = scanner.names()[span->name].enders;
    if (Entry* entry = entry_of_key(span->thread, begin))
      want(*entry, begin, period_at(now - begin), !enders.empty());
    if (std::ranges::count(names, span->name) != 0) continue;
    names.push_back(span->name);
    for (const std::uint32_t key : enders) {
      Entry* entry = entry_of_key(key);
      if (entry != nullptr) want(*entry, begin, period_at(now - begin), true);
      if (entry != nullptr && !entry->thread) gone.push_back(key);
    }
  }
}

void SlowThreads::want_threads_in_spans(SpanScanner& scanner) {
  const std::int64_t now = shared_.turn_began;
  const std::uint64_t slow_before = shared_.ticks_at(now - kSlow);
  std::vector<std::uint32_t> gone;
  scanner.for_busy_threads([&](std::uint32_t key, const SpanScanner::Thread& thread) {
    const auto youngest =
        std::find_if(thread.open.rbegin(), thread.open.rend(),
                     [&](const SpanScanner::Open& span) { return span.begin <= slow_before; });
    if (youngest == thread.open.rend() && !thread.is_in_doubt) return;
    Entry* entry = entry_of_key(key, shared_.ns_at(thread.last_event));
    if (entry == nullptr) return;
    if (!entry->thread) return gone.push_back(key);
    if (!thread.open.empty()) entry->thread->was_awake_at(shared_.ns_at(thread.open[0].begin));
    entry->thread->was_awake_at(shared_.ns_at(thread.last_event));
    if (thread.is_in_doubt) {
      const std::int64_t age = now - shared_.ns_at(thread.last_event);
      want(*entry, 0, std::max(period_at(age), 2 * kShortestPeriod), true);
    }
    if (youngest == thread.open.rend()) return;
    want(*entry, shared_.ns_at(thread.open[0].begin),
         period_at(now - shared_.ns_at(youngest->begin)), false);
  });
  want_threads_of_ids(scanner, gone);
  for (const std::uint32_t key : gone) scanner.forget(key);
}

void SlowThreads::want_awaited(const Entry& waiter) {
  if (!waiter.thread || waiter.wanted_in != turn_ || !waiter.thread->is_watched()) return;
  if (Entry* holder = entry_of(waiter.thread->awaited()))
    want(*holder, waiter.since, waiter.period, waiter.is_only_suspect);
}

// Empties the list, unless the thread may yet turn out slow.
void SlowThreads::pass_on(pid_t tid, std::vector<SpanScanner::Wait>& waits) {
  using Wait = SpanScanner::Wait;
  const std::int64_t now = shared_.turn_began;
  const auto known = entries_.find(tid);
  const Entry* entry = known != entries_.end() && known->second.thread ? &known->second : nullptr;
  if (entry == nullptr || (!entry->is_active && entry->awaited_at < now - kWaitsKept)) {
    std::erase_if(waits,
                  [&](const Wait& wait) { return shared_.ns_at(wait.end) < now - kWaitsKept; });
    return;
  }
  std::erase_if(waits, [&](const Wait& wait) {
    // A long one is worth having whatever it costs.
    return (allowance_ <= 0 && wait.ns < kSlow) ||
           (!wait.call.empty() && (!entry->is_active || shared_.ns_at(wait.end) < entry->since));
  });
  if (waits.empty()) return;
  std::ranges::sort(waits, {}, &Wait::end);
  const std::int64_t began = own_cpu_ns();
  const std::vector<pid_t> holders = entry->thread->add_waits(waits);
  allowance_ -= own_cpu_ns() - began;
  waits.clear();
  for (const pid_t holder : holders) {
    if (Entry* other = entry_of(holder)) other->used_at = other->awaited_at = now;
  }
}

void SlowThreads::pass_on_waits(const SpanScanner& scanner) {
  for (const SpanScanner::Wait& wait : scanner.waits())
    waits_[shared_.segment.outer_tid(wait.thread)].push_back(wait);
  for (auto& [tid, waits] : waits_) pass_on(tid, waits);
  std::erase_if(waits_, [](const auto& place) { return place.second.empty(); });
}

void SlowThreads::want_outsiders() {
  const std::int64_t now = shared_.turn_began;
  for (const Outsiders::Turn& turn : outsiders_.look(now)) {
    if (turn.has_ended) write_turn(turn);
    Entry* entry = entry_of(turn.who.tid, turn.end);
    if (entry == nullptr || !entry->thread) continue;
    if (turn.has_ended) {
      activate(*entry, turn.begin);
      entry->span_ended_at = turn.end;
    } else {
      want(*entry, turn.begin, period_at(now - turn.begin), false);
    }
  }
}

void SlowThreads::write_turn(const Outsiders::Turn& turn) {
  Sight sight{turn.who};
  if (!turn.has_ended) sight.activity.reason = Activity::Reason::unfinished;
  shared_.book.add(sight, shared_.ticks_at(turn.begin), shared_.ticks_at(turn.end));
}

// A process that hangs in a read or on a condition variable looks just like an idle one. So its
// waits are no turns, but they are all that there is to show.
void SlowThreads::write_sleepers() {
  for (const pid_t tid : outsiders_.sleepers()) {
    if (const auto thread = open(tid)) thread->write_sleep(attached_at_);
  }
}

std::int64_t SlowThreads::due_time(const Entry& entry) const {
  const WatchedThread& thread = *entry.thread;
  // When there is no time for all, a first look must not always come last.
  if (!thread.is_watched()) return std::min(entry.used_at, entry.since);
  if (entry.span_ended_at || entry.wanted_in != turn_)
    return std::min(entry.used_at, thread.looked_at());
  return thread.looked_at() +
         (thread.was_asleep() ? entry.period : std::min(entry.period, kLongestPeriodAwake));
}

void SlowThreads::serve(Entry& entry, bool is_last) {
  const std::optional<std::int64_t> ended_at = std::exchange(entry.span_ended_at, std::nullopt);
  const bool is_wanted = entry.wanted_in == turn_;
  if (is_wanted && entry.thread->look(entry.since)) return;
  // What it wrote just before it ended comes with the next scan.
  if (is_wanted && !is_last && !std::exchange(entry.has_gone, true)) return;
  entry.thread->conclude(entry.since, is_wanted ? INT64_MAX : ended_at.value_or(INT64_MAX),
                         entry.period + kMillisecond);
  if (!is_wanted) return;
  // After an exec, the process has to be checked again.
  processes_.erase(entry.thread->pid());
  entry.thread.reset();
}

std::int64_t SlowThreads::attend(SpanScanner& scanner, const std::vector<SpanScanner::Ended>& ended,
                                 std::uint64_t now_ticks) {
  const std::int64_t now = shared_.ns_at(now_ticks);
  allowance_ =
      std::min(kBurstOfLooks, std::max(allowance_, -kDeepestDebt) +
                                  (now - std::exchange(shared_.turn_began, now)) / kPartOfACore);
  ++turn_;
  has_seen_work_ |= scanner.last_activity() != 0;
  for (const SpanScanner::Ended& one : ended) {
    const std::int64_t begin = shared_.ns_at(one.span.begin);
    const std::int64_t end = shared_.ns_at(one.end);
    Entry* entry = end - begin >= kSlow ? entry_of_key(one.thread, end) : nullptr;
    if (entry == nullptr || !entry->thread) continue;
    if (one.span.thread == one.thread) entry->thread->was_awake_at(begin);
    entry->thread->was_awake_at(end);
    activate(*entry, begin);
    entry->span_ended_at = end;
  }
  want_threads_in_spans(scanner);
  want_outsiders();
  // Both loops go on into the entries that they add.
  for (std::size_t i = 0; i < active_.size(); ++i) want_awaited(*active_[i]);
  pass_on_waits(scanner);
  // A holder's unlock may be read after the wait that it ended.
  std::int64_t next = std::min(outsiders_.due_time(), waits_.empty() ? INT64_MAX : now + kSlow);

  if (allowance_ < kBurstOfLooks / 2) {
    std::ranges::sort(active_, {}, [this](const Entry* entry) {
      return due_time(*entry) + (entry->is_only_suspect ? kLongestPeriod : 0);
    });
  }
  std::optional<std::int64_t> spent_at;
  for (std::size_t i = 0; i < active_.size(); ++i) {
    Entry& entry = *active_[i];
    if (allowance_ > 0 && due_time(entry) <= now) {
      if (!spent_at) spent_at = own_cpu_ns();
      serve(entry, false);
      const std::int64_t cpu_ns = own_cpu_ns();
      allowance_ -= cpu_ns - *std::exchange(spent_at, cpu_ns);
      want_awaited(entry);
    }
    if (entry.thread && entry.wanted_in == turn_) next = std::min(next, due_time(entry));
  }
  drop_concluded();
  return next == INT64_MAX ? next : next - now;
}

void SlowThreads::write_down(bool all) {
  // A turn that has ended since the last look must not pass for one that hung.
  if (all) {
    shared_.turn_began = shared_.now();
    outsiders_.make_due();
    want_outsiders();
  }
  for (Entry* entry : active_) {
    if (all) serve(*entry, true);
    if (entry->thread) entry->thread->write_down(all);
  }
  drop_concluded();
  if (all) {
    for (const Outsiders::Turn& turn : outsiders_.open_turns(false)) write_turn(turn);
    if (!has_seen_work_) write_sleepers();
  }
  shared_.book.close_chunk();
  const bool is_crowded = entries_.size() > most_threads_ / 2;
  std::erase_if(entries_, [&](const auto& place) {
    const Entry& entry = place.second;
    return !entry.thread ||
           (!entry.is_active && (is_crowded || shared_.turn_began - entry.used_at > kKeptUnused));
  });
  std::erase_if(processes_, [](const auto& place) { return place.second.expired(); });
}

}  // namespace weft
