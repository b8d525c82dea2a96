#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "capture/watcher/abilities.h"
#include "capture/watcher/cpu_samples.h"
#include "capture/watcher/rivals.h"
#include "capture/watcher/sample_book.h"
#include "capture/watcher/span_scanner.h"
#include "capture/watcher/watched_process.h"
#include "recording/manifest.h"

namespace weft {

// What all watched threads use. Their times are nanoseconds since the clock's anchor.
struct Observatory {
  const SegmentFile& segment;
  const RecordingClock clock;
  const Abilities abilities;
  const bool has_exact_waits;
  symbols::Modules modules{0};
  SampleBook book{modules};
  Rivals rivals;
  std::int64_t turn_began = 0;
  std::uint32_t perf_events_left = 16;
  std::vector<std::uint8_t> stack;

  std::int64_t ns_at(std::uint64_t ticks) const {
    return clock.scale.since(clock.anchor, Ticks{ticks});
  }
  std::uint64_t ticks_at(std::int64_t ns) const {
    return static_cast<std::uint64_t>(clock.anchor) +
           clock.scale.ticks_in(std::max<std::int64_t>(ns, 0));
  }
  std::int64_t now() const;
};

// One thread, and the looks at it that have not gone into the book yet.
class WatchedThread {
 public:
  WatchedThread(Observatory& shared, ThreadFiles files, std::uint32_t vtid,
                std::shared_ptr<WatchedProcess> process);
  WatchedThread(const WatchedThread&) = delete;
  ~WatchedThread() { close_perf(); }

  // It has been of interest from `since` on. Returns false if the thread has ended, or has run
  // another program since it was first seen.
  bool look(std::int64_t since);
  // It wrote an event then.
  void was_awake_at(std::int64_t ns);
  // Ends a series of looks with one more, and keeps what came before `until`. If the thread has
  // ended, its last state is taken to have lasted for `ns` more.
  void conclude(std::int64_t since, std::int64_t until, std::int64_t ns);
  // For one that is not watched, and has not run since then.
  void write_sleep(std::int64_t since);
  // Writes down what the looks so far show. Unless it must write `all`, a wait for the CPU that has
  // not ended stays back, since only its end tells whether a quota caused it. So does a sleep that
  // the helper library may be timing.
  void write_down(bool all, std::int64_t until = INT64_MAX);

  // Takes what the helper library saw of it, in order. Returns the threads whose locks it waited
  // for.
  std::vector<pid_t> add_waits(std::span<const SpanScanner::Wait> waits);

  pid_t pid() const { return process_->pid(); }
  bool is_watched() const { return !looks_.empty(); }
  // Only while it is watched:
  std::int64_t looked_at() const { return looks_.back().ns; }
  bool was_asleep() const { return looks_.back().wait != nullptr; }
  // The thread that it was waiting for, or 0.
  pid_t awaited() const { return was_asleep() ? looks_.back().wait->activity.other_tid : 0; }

 private:
  struct Tick {
    Sight sight;
    std::int64_t time;
    std::int64_t cpu_ns;
    bool was_in_exception;
  };
  struct Vote {
    std::string comm;
    std::int64_t last_cpu_ns;
    std::int64_t ns = 0;  // that it had the CPU while this thread wanted it
    // It gets the CPU from a real-time thread only by the limit on those.
    bool is_outranked = false;
  };

  Activity plainly(Activity::State state) const;
  bool read_status(Look& look);
  std::shared_ptr<Sight> see_wait(const ThreadFiles::Call& call, Look& look);
  std::vector<symbols::Location> stack_at(const ThreadFiles::Call& call, const Look& look);
  void find_holder(const ThreadFiles::Call& call, std::shared_ptr<Sight>& wait);
  PythonProcess::Places python_stack();
  void place_in_python(std::size_t first_tick, const Look* look);
  void write_awaits(const Look& look, std::int64_t since);
  void judge_fault(const Look& look);
  std::int64_t count_sleeps(const Look& look) const;
  void take_cpu_samples(std::int64_t since, const Look* look);
  void close_perf();
  void watch_rivals(const Look& look);
  void write_slice(const Slice& slice);
  void write_ticks();
  void write_far_ends(std::int64_t now);
  void write_states(std::span<const Look> looks, std::int64_t waits_until, std::int64_t until);
  bool holds_back(std::vector<Look>::const_iterator look) const;

  Observatory& shared_;
  ThreadFiles files_;
  const std::shared_ptr<WatchedProcess> process_;
  const std::uint32_t vtid_;
  OwnSamples own_samples_;
  std::unique_ptr<PerfSamples> perf_;
  bool has_tried_perf_ = false;
  bool samples_itself_ = false;
  bool is_refused_ = false;
  ThreadFiles::Status status_;

  struct InPython {
    bool is_found = false;  // in its process
    bool was_seen = false;  // on its stack
    bool is_in_task = false;
    PythonProcess::Places ran_in;  // at the last look that found it running
    std::int64_t ran_at = 0;
    std::int64_t unplaced_ns = 0;  // of CPU time since then
    std::int64_t awaits_seen_at = 0;
    std::int64_t awaits_due_at = 0;
  } python_;

  std::vector<Look> looks_;
  std::vector<Tick> ticks_;
  std::vector<ExactWait> waits_;
  std::int64_t written_until_ = 0;
  std::int64_t awake_at_ = 0;
  std::int64_t moved_at_ = 0;  // when its counters last did
  std::int64_t contended_until_ = 0;
  std::map<pid_t, Vote> votes_;
  std::int64_t voted_at_ = 0;
  std::int64_t voted_ns_ = 0;  // for which it wanted the CPU while the rivals were known
};

}  // namespace weft
