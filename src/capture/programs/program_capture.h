#pragma once

#include <optional>
#include <string>

#include "capture/programs/drain.h"
#include "capture/programs/thread_log.h"
#include "capture/programs/user_trace.h"

namespace weft {

// The part of a budget for program events that their streams get. The rest is for threads.jsonl.
inline std::uint64_t streams_share(std::uint64_t max_size) {
  return max_size - max_size / 16;
}

// The program events' side of a recording.
class ProgramCapture {
 public:
  // A flight recorder writes nothing until write_history() or finish().
  ProgramCapture(const SegmentFile& segment, std::string directory, const Manifest& manifest,
                 std::uint64_t max_size);

  // `flush` also takes part-filled sub-buffers.
  void service(bool flush);
  // The manifest's clock has a better rate.
  void clock_changed();

  // Writes what a flight recorder's rings hold as the program events of a recording, and leaves it
  // in the rings. Throws if the disk fails.
  Totals write_history(const std::string& directory, const Manifest& manifest);
  // A flight recorder throws if the disk fails, and `recover` can go on from there.
  Totals finish();

  // Why the disk takes no more; later events are counted as lost.
  std::optional<std::string> failure() const { return trace_ ? trace_->failure() : std::nullopt; }
  const Catalog& catalog() const { return catalog_; }
  const ThreadLog& threads() const { return threads_; }

 private:
  Drain drain_into(UserTrace& trace);
  void log_threads(bool look);

  const SegmentFile& segment_;
  const std::string directory_;
  const Manifest& manifest_;
  const std::uint64_t max_size_;
  Catalog catalog_;
  ThreadLog threads_;
  std::optional<UserTrace> trace_;
  std::optional<Drain> drain_;
};

// Adds what is still in a killed recorder's rings, if there are any, to its files, and finishes
// them.
Totals recover_program_events(const SegmentFile* segment, const std::string& directory,
                              const Manifest& manifest, std::uint64_t max_size);

}  // namespace weft
