#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "capture/watcher/save_triggers.h"
#include "capture/watcher/slow_threads.h"

namespace weft {

// The thread that follows the open spans, for --save-on and to see what slow ones are doing. It
// looks every millisecond while spans are written, and otherwise sleeps until a writer wakes it.
class Watcher {
 public:
  // Tells programs whether to sample themselves, so it must come before any joins.
  Watcher(const SegmentFile& segment, const RecordOptions& options, const RecordingClock& clock);
  Watcher(const Watcher&) = delete;
  ~Watcher() { stop(); }

  void start();
  // Takes a last look, and asks for a save if a span is still open past its limit.
  void stop();

  // The chunks of samples that are ready. It never waits for the watcher's thread.
  std::string take_chunks();
  // Makes all that it has seen so far ready, and waits for up to `ns` for the names in it. Returns
  // copies of the chunks that still lack some.
  std::string flush(std::int64_t ns);

  // Once it has stopped.
  std::vector<std::string> remarks() const;

 private:
  void run();
  std::int64_t take_turn(bool is_last);
  std::int64_t sample(const std::vector<SpanScanner::Ended>& ended, std::uint64_t now,
                      bool is_last);
  void sleep(std::int64_t ns);
  void hand_over();

  const SegmentFile& segment_;
  const RecordingClock clock_;
  const bool saves_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;

  std::mutex turn_mutex_;
  SaveTriggers triggers_;
  SpanScanner scanner_;
  std::optional<SlowThreads> threads_;
  std::uint64_t written_down_at_ = 0;
  bool may_move_ = false;
  std::uint64_t moved_at_ = 0;
  bool slept_unwoken_ = false;
  int unwoken_turns_ = 0;  // in a row, that found events after such a sleep
  std::optional<std::string> failure_;

  std::mutex chunks_mutex_;
  std::string chunks_;
};

}  // namespace weft
