#include "model/call_turns.h"

#include <algorithm>

#include "model/gaps.h"
#include "model/scheduler.h"
#include "timeline/helper_events.h"
#include "timeline/input_waits.h"
#include "timeline/merge_ahead.h"
#include "timeline/placement.h"

namespace weft {
namespace {

bool is_call_exit(Meaning meaning) {
  return meaning == Meaning::syscall_exit || meaning == Meaning::raw_syscall_exit;
}

// Its waits are for the events of others.
bool is_a_tracer(std::string_view comm) {
  return comm == "weft" || comm.starts_with("weft-") || comm == "witness" || comm == "trace-cmd" ||
         comm == "lttng-consumerd" || comm == "lttng-sessiond";
}

class ArgumentList final : public FieldVisitor {
 public:
  void scalar(std::string_view, const Value& value) override {
    if (count < values.size()) values.at(count++) = value.bits;
  }
  void begin_array(std::string_view) override {}
  void end_array() override {}
  void begin_structure(std::string_view) override {}
  void end_structure() override {}

  std::array<std::uint32_t, 3> values{};
  std::size_t count = 0;
};

WaitKind kind_of_futex(const Event& entry) {
  ArgumentList arguments;
  for (const char* name : {"args", "uaddr", "op", "val"}) {
    if (const Field* field = entry.type->find_field(name))
      entry.type->visit_field(entry, *field, arguments);
  }
  if (arguments.count != arguments.values.size()) return WaitKind::reading;
  return wait_kind_of_futex(arguments.values[1], arguments.values[2]);
}

class TurnFinder {
 public:
  TurnFinder(const Timeline& timeline, const Part& part, DerivedSpans& spans)
      : spans_(spans),
        name_(spans.add_name(kTurnSpan)),
        directory_(timeline),
        threads_(timeline),
        scheduler_(part, part.trace->kernel, threads_),
        sees_every_wait_(std::ranges::any_of(part.trace->types(), [](const EventType* type) {
          return type->name.ends_with("_futex");
        })) {}

  void add(const Event& event) {
    const Scheduler::Rule& rule = scheduler_.decoder().rule_of(*event.type);
    const KernelAction& action = scheduler_.add(event, rule);
    if (sees_sleeps()) {
      for (const Stint& stint : scheduler_.stints()) follow(stint, {event.ts, action.cpu});
    } else if (action.meaning == Meaning::loss) {
      for (Track& track : tracks_) lose(track);
    }
    const Meaning meaning = action.meaning;
    const bool is_raw =
        meaning == Meaning::raw_syscall_entry || meaning == Meaning::raw_syscall_exit;
    const bool is_named = meaning == Meaning::syscall_entry || meaning == Meaning::syscall_exit;
    // A trace may have both events of each call.
    if (action.tid <= 0 || !(is_raw || (is_named && !scheduler_.seen().raw_syscalls))) return;
    sees_every_wait_ |= is_raw;
    const ThreadId thread = scheduler_.thread();
    is_call_exit(meaning) ? leave(thread, event, action, rule) : enter(thread, event, action);
  }

  std::uint64_t finish() {
    for (ThreadId thread = 0; thread < tracks_.size(); ++thread) {
      if (tracks_[thread].turn) end_with_trace(thread);
    }
    return broken_;
  }

 private:
  // Without the scheduler's events, a call that takes this long may have slept.
  static constexpr std::int64_t kLongestWithoutSleep = 20'000;
  // A thread that sleeps this often between two waits is passing time.
  static constexpr std::uint32_t kLoopOfSleeps = 5;

  struct Moment {
    std::int64_t ts;
    std::int32_t cpu;
  };
  struct Turn {
    Moment begin;
    const Thread* author;
    bool is_polling;      // its wait neither slept nor found anything
    bool follows_accept;  // or epoll_wait, for which threads may queue on a mutex
    std::uint32_t sleeps = 0;
    Moment first_sleep{};
  };
  struct Call {
    Moment entry;
    std::uint32_t number;
    WaitKind kind;
  };
  struct Track {
    std::optional<Turn> turn;
    std::optional<Call> call;
    bool has_called = false;
    bool queues = false;     // on a mutex, for its turn to wait for input
    bool has_slept = false;  // in that call, or in the one that the trace begins in
  };
  struct CallRule {
    WaitKind kind;
    bool ends_program;
    bool is_accept;
  };
  enum class Ending : std::uint8_t { waits_for_input, other };

  bool sees_sleeps() const { return scheduler_.seen().switches; }

  Track& track_of(ThreadId thread) {
    if (thread >= tracks_.size()) tracks_.resize(thread + 1);
    return tracks_[thread];
  }

  CallRule rule_of(std::uint32_t call) {
    if (call == kNoNumber) return {WaitKind::none, false, false};
    return calls_.get(call, [&] {
      const std::string name = scheduler_.decoder().syscall_name(call);
      return CallRule{wait_kind_of(name), name.starts_with("exit") || name.starts_with("execve"),
                      name.starts_with("accept") || name.starts_with("epoll")};
    });
  }

  void lose(Track& track) {
    broken_ += track.turn ? 1 : 0;
    track = {};
  }

  void follow(const Stint& stint, Moment now) {
    Track& track = track_of(stint.thread);
    if (stint.next == ThreadState::lost) return lose(track);
    if (stint.state == ThreadState::missing) track.turn.reset();
    if (stint.next == ThreadState::ended) return end(stint.thread, now, Ending::other);
    if (track.call && track.call->kind == WaitKind::lock && stint.end == Stint::End::wakeup)
      judge_lock(stint);
    if (!track.has_called && stint.end == Stint::End::wakeup) track.has_slept = true;
    if (stint.next != ThreadState::blocked || scheduler_.status_of(stint.thread).letter != 'S')
      return;
    // Outside any call that is recorded, it may be waiting for anything.
    track.call ? note_sleep(stint.thread) : end(stint.thread, now, Ending::other);
  }

  // If the holder was waiting for input meanwhile, so was the thread behind it.
  void judge_lock(const Stint& wait) {
    if (wait.waker.kind != Actor::Kind::thread || wait.waker.id >= tracks_.size()) return;
    Track& holder = tracks_[wait.waker.id];
    Track& track = tracks_[wait.thread];
    if (!holder.turn || !holder.turn->follows_accept || holder.turn->begin.ts < wait.begin) return;
    holder.queues = track.queues = true;
    end(wait.thread, track.call->entry, Ending::waits_for_input);
  }

  void note_sleep(ThreadId thread) {
    Track& track = tracks_[thread];
    track.has_slept = true;
    if (track.call->kind == WaitKind::reading)
      end(thread, track.call->entry, Ending::waits_for_input);
    if (track.call->kind == WaitKind::idle) end(thread, track.call->entry, Ending::other);
  }

  void enter(ThreadId thread, const Event& event, const KernelAction& action) {
    Track& track = track_of(thread);
    const Moment now{event.ts, action.cpu};
    // The exit from the last call is missing, and so may more be.
    if (track.call) track.turn.reset();
    const CallRule rule = rule_of(action.number);
    const WaitKind kind = rule.kind == WaitKind::futex ? kind_of_futex(event) : rule.kind;
    track.call = {now, action.number, kind};
    track.has_called = true;
    track.has_slept = false;
    if (!track.turn) return;
    if (kind == WaitKind::input) return end(thread, now, Ending::waits_for_input);
    if (rule.ends_program || (kind == WaitKind::sleep && track.turn->is_polling))
      return end(thread, now, Ending::other);
    if (kind == WaitKind::sleep && track.turn->sleeps++ == 0) track.turn->first_sleep = now;
  }

  void leave(ThreadId thread, const Event& event, const KernelAction& action,
             const Scheduler::Rule& rule) {
    Track& track = track_of(thread);
    if (track.call && !sees_sleeps() &&
        wrapping_difference(event.ts, track.call->entry.ts) >= kLongestWithoutSleep) {
      note_sleep(thread);
    }
    const std::optional<Call> call = std::exchange(track.call, std::nullopt);
    const bool is_first = !std::exchange(track.has_called, true);
    const std::uint32_t number = call ? call->number : action.number;
    const WaitKind kind = call ? call->kind : rule_of(number).kind;
    if (kind == WaitKind::none || kind == WaitKind::lock) return;
    if (!call && !is_first) return track.turn.reset();
    const std::int64_t result =
        rule.result != nullptr
            ? static_cast<std::int64_t>(scheduler_.decoder().number(event, *rule.result))
            : 1;
    // A sleep that a signal broke off had no end of its own.
    if (kind == WaitKind::sleep && result < 0 && track.turn) ++track.turn->sleeps;
    const bool may_read = kind == WaitKind::reading || kind == WaitKind::futex;
    if ((kind != WaitKind::input && !(may_read && track.has_slept)) ||
        !is_followed(thread, event.ts))
      return;
    const bool is_polling =
        call && !track.has_slept && scheduler_.decoder().habits_of(number).has_timed_out(result);
    track.turn = {{event.ts, action.cpu},
                  &directory_.author_of(event),
                  is_polling,
                  rule_of(number).is_accept};
  }

  // Whether its next wait for input is sure to be noticed.
  bool is_followed(ThreadId thread, std::int64_t now) {
    if (sees_sleeps()) return scheduler_.status_of(thread).state == ThreadState::running;
    return sees_every_wait_ && now >= scheduler_.seen().gap_until;
  }

  void end(ThreadId thread, std::optional<Moment> at, Ending ending) {
    Track& track = tracks_[thread];
    const std::optional<Turn> turn = std::exchange(track.turn, std::nullopt);
    if (!turn) return;
    const bool is_asleep = track.call && track.call->kind == WaitKind::sleep;
    const bool passes_time = turn->sleeps >= (ending == Ending::waits_for_input ? kLoopOfSleeps
                                              : is_asleep                       ? 1
                                                                                : 2);
    if (passes_time) at = turn->first_sleep;
    const Thread author = author_of(thread, *turn->author);
    if (is_a_tracer(author.comm)) return;
    const auto edge = [&](Moment it) { return spans_.edge(it.ts, author, author.tid, it.cpu); };
    const DerivedSpans::Edge begin = edge(turn->begin);
    spans_.add(name_, begin, at ? std::optional(edge(*at)) : std::nullopt);
  }

  // A turn stays open only if its thread is known to be in it still.
  void end_with_trace(ThreadId thread) {
    const std::optional<Call>& call = tracks_[thread].call;
    const Scheduler::Status& status = scheduler_.status_of(thread);
    const bool is_busy = sees_sleeps()
                             ? is_known(status.state) && !scheduler_.awaits_absent_cpu(status)
                             : call && call->kind == WaitKind::lock;
    const bool is_queued = tracks_[thread].queues && call && call->kind == WaitKind::lock;
    if (is_busy && !is_queued) return end(thread, std::nullopt, Ending::other);
    if (call) end(thread, call->entry, Ending::other);
  }

  // LTTng's events need not say whose they are, and ftrace's list has a thread's last name.
  Thread author_of(ThreadId thread, Thread author) const {
    const ThreadInfo& known = threads_[thread];
    author.tid = known.tid;
    author.is_inner = false;
    if (author.comm.empty() || known.is_scheduled) author.comm = known.comm;
    if (author.pid == kNoThread && known.pid != kNoThread) author.process = author.pid = known.pid;
    return author;
  }

  DerivedSpans& spans_;
  const DerivedSpans::Name name_;
  ThreadDirectory directory_;
  ThreadTable threads_;
  Scheduler scheduler_;
  bool sees_every_wait_;
  FlatMap<CallRule> calls_;
  std::vector<Track> tracks_;  // by thread
  std::uint64_t broken_ = 0;
};

}  // namespace

bool has_system_calls(const Part& part) {
  constexpr std::size_t kBatches = 32;
  constexpr std::size_t kEventsAtOnce = 1024;
  std::vector<const EventType*> exits;
  for (const EventType* type : part.trace->types()) {
    if (type->name.find("sys") != std::string::npos && is_call_exit(meaning_of(*type).meaning))
      exits.push_back(type);
  }
  if (exits.empty()) return false;
  std::ranges::sort(exits);
  for (std::unique_ptr<Source>& owned : part.trace->open_sources(part.time)) {
    const std::unique_ptr<Source> source = std::move(owned);
    Batch batch;
    for (std::size_t seen = 0;
         seen < kBatches * kEventsAtOnce && source->read(batch, kEventsAtOnce);
         seen += batch.events.size()) {
      for (const Event& event : batch.events) {
        if (std::ranges::binary_search(exits, event.type))
          return event.stream().domain == Domain::kernel;
      }
    }
  }
  return false;
}

std::uint64_t find_turns_in_calls(const Timeline& timeline, const Part& part, DerivedSpans& spans,
                                  Progress& progress) {
  constexpr std::size_t kEventsAtOnce = 2048;
  TurnFinder finder(timeline, part, spans);
  const std::array parts = {&part};
  visit_each(open_window(parts, INT64_MIN, progress), kEventsAtOnce, [&](const Event& event) {
    if (event.stream().domain == Domain::kernel) finder.add(event);
    return true;
  });
  return finder.finish();
}

}  // namespace weft
