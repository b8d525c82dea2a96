#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/units.h"
#include "capture/options.h"
#include "capture/watcher/outsiders.h"
#include "capture/watcher/span_scanner.h"
#include "capture/watcher/watched_thread.h"

namespace weft {

// Decides which threads to look at, and when: those in a slow span, and those that they wait for.
// The longer a span has been open, the rarer the looks. If they would take more than a small part
// of a core, all become rarer still.
class SlowThreads {
 public:
  static constexpr std::int64_t kSlow = kMillisecond;

  SlowThreads(const SegmentFile& segment, const RecordingClock& clock, const Abilities& abilities,
              const RecordOptions& options);

  // After each scan. Returns in how many nanoseconds the next look is due.
  std::int64_t attend(SpanScanner& scanner, const std::vector<SpanScanner::Ended>& ended,
                      std::uint64_t now);
  // Closes a chunk of the book. With `all`, it has everything up to now.
  void write_down(bool all);
  const Outsiders& outsiders() const { return outsiders_; }
  SampleBook& book() { return shared_.book; }

 private:
  struct Entry {
    std::unique_ptr<WatchedThread> thread;  // null if it has ended, or must not be watched
    std::int64_t opened_at = 0;
    std::uint64_t wanted_in = 0;  // the last turn
    std::int64_t since = 0;
    std::int64_t period = 0;
    std::int64_t used_at = 0;
    std::int64_t awaited_at = INT64_MIN;  // when a slow thread last got a lock from it
    bool is_only_suspect = false;
    bool is_active = false;
    bool has_gone = false;
    std::optional<std::int64_t> span_ended_at;
  };

  std::unique_ptr<WatchedThread> open(pid_t tid);
  Entry* entry_of(pid_t tid, std::int64_t alive_at = INT64_MIN);
  Entry* entry_of_key(std::uint32_t key, std::int64_t alive_at = INT64_MIN);
  void want(Entry& entry, std::int64_t since, std::int64_t period, bool is_only_suspect);
  void want_threads_in_spans(SpanScanner& scanner);
  void want_threads_of_ids(SpanScanner& scanner, std::vector<std::uint32_t>& gone);
  void want_awaited(const Entry& waiter);
  void want_outsiders();
  void write_turn(const Outsiders::Turn& turn);
  void write_sleepers();
  void pass_on(pid_t tid, std::vector<SpanScanner::Wait>& waits);
  void pass_on_waits(const SpanScanner& scanner);
  std::int64_t due_time(const Entry& entry) const;
  void serve(Entry& entry, bool is_last);
  void activate(Entry& entry, std::int64_t since);
  void drop_concluded();

  Observatory shared_;
  const std::size_t most_threads_;
  std::unordered_map<pid_t, Entry> entries_;
  std::map<pid_t, std::weak_ptr<WatchedProcess>> processes_;
  Outsiders outsiders_;
  const std::int64_t attached_at_;
  bool has_seen_work_ = false;  // an event or a turn
  // The helper library's, until their threads turn out slow or they are too old for that.
  std::unordered_map<pid_t, std::vector<SpanScanner::Wait>> waits_;
  std::uint64_t turn_ = 0;
  std::vector<Entry*> active_;  // wanted in this turn, or still to be concluded
  std::int64_t allowance_;      // the time that looks may take
};

}  // namespace weft
