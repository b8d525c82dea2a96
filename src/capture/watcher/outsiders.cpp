#include "capture/watcher/outsiders.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/command/attachment.h"
#include "capture/session/machine.h"
#include "capture/watcher/waits.h"
#include "timeline/input_waits.h"

namespace weft {
namespace {

// These keep the looks and the searches for new threads to a few percent of a core each.
constexpr std::int64_t kPeriodForAThread = 50'000;
constexpr std::int64_t kPeriodsBetweenSearches = 50;
// On its way from one sleep to the next, a timer thread may wait for a lock, such as Python's.
constexpr std::int64_t kBetweenPeriodicSleeps = 50 * kMillisecond;

std::vector<pid_t> threads_of(pid_t pid) {
  std::vector<pid_t> tids;
  for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid)))
    tids.push_back(leading_number<pid_t>(name).value_or(0));
  return tids;
}

}  // namespace

Outsiders::Outsiders(const std::vector<pid_t>& attached, std::string segment,
                     std::size_t most_threads)
    : segment_(std::move(segment)), most_threads_(most_threads) {
  for (const pid_t pid : attached) {
    const bool is_insider = has_libweft(pid);
    (is_insider ? insiders_ : processes_).insert(pid);
    for (const pid_t tid : threads_of(pid)) {
      if (first_times_.size() >= most_threads_ / 2) break;
      first_times_[tid] = ThreadFiles(tid).times();
      if (is_insider) threads_.try_emplace(tid, pid, tid);
    }
  }
}

std::vector<pid_t> Outsiders::sleepers() const {
  std::vector<pid_t> tids;
  for (const auto& [tid, times] : first_times_) {
    if (times && ThreadFiles(tid).times() == times) tids.push_back(tid);
  }
  return tids;
}

// One that runs on after its process has joined is more likely at work than in an endless loop.
void Outsiders::drop_working_insiders() {
  std::map<pid_t, bool> has_joined;
  for (auto& [tid, thread] : threads_) {
    if (thread.seen != Seen::awake || !insiders_.contains(thread.pid)) continue;
    const auto [known, is_new] = has_joined.try_emplace(thread.pid);
    if (is_new) known->second = thread.files.may_map(segment_);
    if (known->second) thread.seen = Seen::gone;
  }
}

void Outsiders::find_threads() {
  std::vector<pid_t> pids(processes_.begin(), processes_.end());
  for (std::size_t i = 0; i < pids.size(); ++i) {
    const pid_t pid = pids[i];
    const std::vector<pid_t> tids = threads_of(pid);
    if (tids.empty()) processes_.erase(pid);
    for (const pid_t tid : tids) {
      if (threads_.size() >= most_threads_ && !threads_.contains(tid)) {
        has_left_some_out_ = true;
        continue;
      }
      const auto [place, is_new] = threads_.try_emplace(tid, pid, tid);
      Thread& thread = place->second;
      thread.is_newborn |= is_new && tid != pid && next_search_ != 0;
      const std::string children = thread.files.text_of("children");
      for (const std::string_view word : split(children, ' ')) {
        const pid_t child = leading_number<pid_t>(word).value_or(0);
        if (child > 0 && child != ::getpid() && processes_.insert(child).second)
          pids.push_back(child);
      }
    }
  }
}

Outsiders::Seen Outsiders::see(Thread& thread) {
  using Kind = ThreadFiles::Call::Kind;
  const ThreadFiles::Call call = thread.files.call();
  if (call.kind == Kind::running) return Seen::awake;
  WaitKind kind = WaitKind::none;
  if (call.kind == Kind::inside) {
    kind = wait_kind_of(name_of_call(call));
    if (kind == WaitKind::futex) kind = wait_kind_of_futex(call.arguments[1], call.arguments[2]);
  }
  thread.has_loop |= kind == WaitKind::input;
  if (kind == WaitKind::input) return Seen::listening;
  const std::optional<ThreadFiles::Status> status = thread.files.status();
  if (!status) return Seen::gone;
  if (status->state == 'R') return Seen::awake;
  if (status->state != 'S') return Seen::blocked;
  // Where the call is hidden, the kernel's function still tells a sleep.
  if (call.kind == Kind::refused) {
    kind = thread.files.text_of("wchan").find("nanosleep") != std::string::npos ? WaitKind::sleep
                                                                                : WaitKind::reading;
  }
  thread.has_loop |= kind == WaitKind::reading;
  if (kind == WaitKind::lock) {
    // The threads of some pools queue on a lock for their turn to listen.
    const auto holder = threads_.find(lock_at(thread.files.tid(), call).holder);
    if (holder != threads_.end() && holder->second.seen == Seen::listening) return Seen::idle;
  }
  if (kind == WaitKind::sleep && !thread.has_loop && thread.is_newborn) {
    const std::int64_t sleeps = thread.files.sleeps();
    if (thread.first_sleep.value_or(sleeps) == sleeps) {
      thread.first_sleep = sleeps;
      return Seen::blocked;
    }
    thread.is_newborn = false;
    thread.first_sleep.reset();
    thread.looks_in_turn = 0;
  }
  if (kind == WaitKind::sleep && !thread.has_loop) thread.first_turn.reset();
  return kind == WaitKind::reading || kind == WaitKind::idle ||
                 (kind == WaitKind::sleep && !thread.has_loop)
             ? Seen::idle
             : Seen::blocked;
}

void Outsiders::follow(Thread& thread, std::int64_t now, std::vector<Turn>& ended) {
  const std::optional<ThreadFiles::Times> times = thread.files.times();
  const bool is_new = thread.looked_at == 0;
  const std::int64_t halfway = now - std::min((now - thread.looked_at) / 2, kMillisecond);
  thread.looked_at = now;
  bool has_slept_unseen = false;
  if (!times) {
    thread.seen = Seen::gone;
  } else if (std::exchange(thread.times, *times) != *times || is_new ||
             thread.seen == Seen::awake) {
    thread.seen = see(thread);
    if (thread.is_busy() && (thread.looks_in_turn == 0 || thread.seen == Seen::blocked ||
                             thread.switches_in != times->switches_in)) {
      const std::int64_t sleeps = thread.files.sleeps();
      has_slept_unseen =
          sleeps - std::exchange(thread.sleeps, sleeps) > (thread.seen == Seen::blocked ? 1 : 0);
      thread.switches_in = times->switches_in;
    }
  }
  if (insiders_.contains(thread.pid) && (!thread.is_busy() || (has_slept_unseen && !is_new))) {
    thread.seen = Seen::gone;
    return;
  }
  if (thread.looks_in_turn != 0 && (!thread.is_busy() || has_slept_unseen)) {
    thread.turn.end = halfway;
    thread.turn.has_ended = true;
    const bool is_first = std::exchange(thread.first_sleep, std::nullopt).has_value();
    thread.is_newborn &= !is_first;
    if (std::exchange(thread.looks_in_turn, 0) > 1) {
      if (thread.first_turn) ended.push_back(*thread.first_turn);
      thread.first_turn = is_first ? std::optional(thread.turn) : std::nullopt;
      if (!is_first) ended.push_back(thread.turn);
    }
  }
  if (thread.first_turn &&
      (thread.seen == Seen::gone || now - thread.first_turn->end > kBetweenPeriodicSleeps)) {
    ended.push_back(*thread.first_turn);
    thread.first_turn.reset();
  }
  if (!thread.is_busy()) return;
  if (thread.looks_in_turn == 0) thread.turn = {.begin = is_new ? now : halfway};
  if (thread.looks_in_turn == 1) {
    thread.turn.who = {.pid = thread.pid,
                       .tid = thread.files.tid(),
                       .comm = thread.files.status().value_or(ThreadFiles::Status{}).comm,
                       .state = Activity::State::turn};
  }
  thread.looks_in_turn = std::min(thread.looks_in_turn + 1, 2);
  thread.turn.end = now;
}

std::vector<Outsiders::Turn> Outsiders::look(std::int64_t now) {
  std::vector<Turn> ended;
  if (now >= due_time()) {
    const std::int64_t period = std::max(kMillisecond, kPeriodForAThread * std::ssize(threads_));
    due_ = now + period - period / 10;
    const bool searches = now >= next_search_;
    if (searches) {
      find_threads();
      next_search_ = now + kPeriodsBetweenSearches * period;
    }
    for (auto& [tid, thread] : threads_) follow(thread, now, ended);
    if (searches) drop_working_insiders();
    std::erase_if(threads_, [](const auto& entry) { return entry.second.seen == Seen::gone; });
  }
  std::ranges::move(open_turns(true), std::back_inserter(ended));
  return ended;
}

std::vector<Outsiders::Turn> Outsiders::open_turns(bool with_doubtful) const {
  std::vector<Turn> turns;
  for (const auto& [tid, thread] : threads_) {
    if (thread.first_turn && !with_doubtful) turns.push_back(*thread.first_turn);
    if (thread.looks_in_turn > 1 && (with_doubtful || !thread.first_sleep))
      turns.push_back(thread.turn);
  }
  return turns;
}

}  // namespace weft
