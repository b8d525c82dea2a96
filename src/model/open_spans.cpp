#include "model/open_spans.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "event/time_range.h"
#include "model/gaps.h"
#include "model/scheduler.h"
#include "recording/ending.h"

namespace weft {
namespace {

// A hung program writes nothing, so a recording says itself when it ended.
std::int64_t end_of_trace(const Timeline& timeline, const Part& part) {
  std::int64_t end = INT64_MIN;
  const Input& input = timeline.input_of(part);
  if (input.manifest && !timeline.machine_of(part).is_peer) {
    if (const std::optional<Ticks> at = read_ending(input.path).at) end = input.time_of(*at);
  }
  for (const Part& other : timeline.parts) {
    if (other.input != part.input || other.machine != part.machine) continue;
    end = std::max(end, peek_last_time(*other.trace, other.time).value_or(INT64_MIN));
  }
  return end;
}

// One signal wakes all the threads of a process, one after another, and it dies with the first.
class WakeupRuns {
 public:
  // When the unbroken run of wake-ups on the action's CPU began, or `now` if it is no wake-up.
  std::int64_t add(const KernelAction& action, std::int64_t now, bool breaks) {
    constexpr std::uint64_t kLongestPause = 1'000'000;
    if (breaks) runs_.erase(action.cpu);
    if (!action.is_wakeup()) return now;
    Run& run = runs_.try_emplace(action.cpu, Run{now, now}).first->second;
    if (static_cast<std::uint64_t>(now) - run.last >= kLongestPause) run.first = now;
    run.last = now;
    return run.first;
  }

 private:
  struct Run {
    std::int64_t first;
    std::int64_t last;
  };
  std::unordered_map<std::int32_t, Run> runs_;
};

// Finds when the threads with one number ended. A thread that is killed in its sleep is woken
// first, by its process's exit or a signal, and that wake-up answers nothing that it waited for.
class Deathwatch {
 public:
  void enter_syscall() { woken_ = kNever; }

  void exit_syscall(std::int64_t result) {
    // EINTR, and the kernel's own codes for a call that a signal broke off.
    if (woken_ != kNever && (result == -4 || (result <= -512 && result >= -516))) {
      interrupted_ = woken_;
    }
  }

  void add(const Stint& stint, std::int64_t now, std::int64_t run_began, bool is_uninterruptible) {
    constexpr std::uint64_t kLongestQuietExit = 10'000'000;  // on a CPU
    constexpr std::uint64_t kLongestExit = 1'000'000'000;
    const auto since = [now](std::int64_t ts) { return static_cast<std::uint64_t>(now) - ts; };
    if (stint.state == ThreadState::running && woken_ != kNever) ran_ += since(stint.begin);
    if (stint.end == Stint::End::gap) woken_ = interrupted_ = kNever;
    // Exiting has short waits of its own.
    const bool may_be_exiting =
        woken_ != kNever && is_uninterruptible && since(stint.begin) < kLongestQuietExit;
    if (stint.end == Stint::End::wakeup && stint.state == ThreadState::blocked && !may_be_exiting) {
      woken_ = std::max(run_began, stint.begin);
      ran_ = 0;
    }
    if (stint.next != ThreadState::ended) return;
    std::int64_t last = woken_ != kNever && ran_ < kLongestQuietExit ? woken_ : now;
    if (interrupted_ != kNever && since(interrupted_) < kLongestExit) last = interrupted_;
    deaths_.emplace(now, last);
    woken_ = interrupted_ = kNever;
  }

  // Of the thread that had the number at `ts`.
  std::int64_t last_alive(std::int64_t ts) const {
    const auto death = deaths_.lower_bound(ts);
    if (death == deaths_.end()) return INT64_MAX;
    return death->second > ts ? death->second : death->first;
  }

 private:
  static constexpr std::int64_t kNever = INT64_MIN;

  std::int64_t woken_ = kNever;        // if no system call has begun since
  std::uint64_t ran_ = 0;              // since then
  std::int64_t interrupted_ = kNever;  // the last wake-up that broke off a call
  std::map<std::int64_t, std::int64_t> deaths_;
};

using Deathwatches = std::unordered_map<std::int32_t, Deathwatch>;

void watch_deaths(const Timeline& timeline, std::span<const Part* const> kernels, std::int64_t from,
                  const Progress& progress, Deathwatches& watches) {
  constexpr std::size_t kEventsAtOnce = 2048;
  ThreadTable threads(timeline);
  Scheduler scheduler(*kernels[0], kernels[0]->trace->kernel, threads);
  const auto watch_of = [&](std::int32_t tid) {
    const auto found = watches.find(tid);
    return found != watches.end() ? &found->second : nullptr;
  };
  std::string scratch;
  WakeupRuns runs;
  Merge merge = open_window(kernels, from, progress);
  for (MergedEvents merged; merge.read(merged, kEventsAtOnce);) {
    for (const Event& event : merged.events) {
      if (event.stream().domain != Domain::kernel) continue;
      const KernelAction& action = scheduler.add(event);
      const Meaning meaning = action.meaning;
      const bool enters =
          meaning == Meaning::syscall_entry || meaning == Meaning::raw_syscall_entry;
      const bool exits = meaning == Meaning::syscall_exit || meaning == Meaning::raw_syscall_exit;
      const std::int64_t run_began =
          runs.add(action, event.ts, enters || exits || meaning == Meaning::task_switch);
      for (const Stint& stint : scheduler.stints()) {
        if (Deathwatch* watch = watch_of(threads[stint.thread].tid)) {
          watch->add(stint, event.ts, run_began, scheduler.status_of(stint.thread).letter == 'D');
        }
      }
      Deathwatch* watch = enters || exits ? watch_of(action.tid) : nullptr;
      if (watch == nullptr) continue;
      if (enters) {
        watch->enter_syscall();
      } else if (const Field* result = event.type->find_field("ret")) {
        watch->exit_syscall(event.type->read(event, *result, scratch).as_signed());
      }
    }
  }
}

// Any thread of its process may end a span with an id, or a fiber's.
std::int32_t owner_of(const Span& span) {
  return span.has_id || span.is_loose ? span.author->pid : span.author->tid;
}

void end_with_threads(const Timeline& timeline, std::size_t machine, std::span<OpenSpan> spans,
                      const Progress& progress) {
  std::vector<const Part*> kernels;
  for (const Part& part : timeline.parts) {
    if (part.machine == machine && has_switches(part)) kernels.push_back(&part);
  }
  if (kernels.empty() || spans.empty()) return;
  Deathwatches watches;
  std::int64_t from = INT64_MAX;
  for (const OpenSpan& open : spans) {
    watches.try_emplace(owner_of(*open.span));
    from = std::min(from, open.span->begin);
  }
  watch_deaths(timeline, kernels, from, progress, watches);
  for (OpenSpan& open : spans) {
    open.until = std::min(open.until, watches[owner_of(*open.span)].last_alive(open.span->begin));
  }
}

}  // namespace

std::vector<OpenSpan> find_open_spans(const Timeline& timeline, const SpanTracker& tracker,
                                      std::int64_t to, const Progress& progress,
                                      std::int64_t least_age) {
  std::map<std::uint32_t, std::vector<const Span*>> by_part;
  tracker.for_each_open([&](const Span& span) {
    if (span.is_wanted) by_part[span.part].push_back(&span);
  });
  std::vector<OpenSpan> found;
  for (const auto& [place, spans] : by_part) {
    const Part& part = timeline.parts[place];
    if (peek_last_time(*part.trace, part.time) > to) continue;
    const std::int64_t end = std::min(end_of_trace(timeline, part), to);
    const std::size_t first = found.size();
    for (const Span* span : spans) {
      if (span->duration_until(end) >= least_age) found.push_back({span, end});
    }
    end_with_threads(timeline, part.machine, std::span(found).subspan(first), progress);
  }
  return found;
}

}  // namespace weft
