#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "timeline/merge.h"
#include "timeline/selected_source.h"
#include "timeline/threads.h"

namespace weft {

// Consecutive events of a timeline, with all that is needed to print them on any thread.
struct Chunk : MergedEvents {
  std::vector<const Thread*> authors;  // of each event; empty unless asked for

  bool late = false;  // of live events: all of these came after later ones

  // What came before the first event.
  std::optional<std::int64_t> previous_time;  // of an event that is not a loss
  const Stream* previous_loss = nullptr;      // its stream, if it was a loss
};

// Which events a Reader names the authors of.
enum class Authors : std::uint8_t {
  none,
  listed,   // by what the trace's tables and contexts say
  learned,  // also by the names in the scheduler events that were selected so far
};

class ReadAhead;

// The selected events of a timeline, in order.
class Reader {
 public:
  // The arguments must outlive the reader.
  Reader(const Timeline& timeline, const Selection& selection, Authors authors, Progress& progress);

  // Replaces `chunk` with the next events, if there are any. It stays valid through later reads.
  bool read(Chunk& chunk);

  // For events that come in rounds: goes on with these sources in place of the earlier ones.
  void resume(std::vector<std::unique_ptr<Source>> sources);

  // Before the first read: lets other threads read the streams, through `ahead`. No read may follow
  // its end.
  void share_streams(ReadAhead& ahead);

  ThreadDirectory& directory() { return directory_; }
  bool saw_loss() const { return saw_loss_; }

 private:
  void start(ReadAhead* ahead);
  void name_authors(Chunk& chunk);
  void name_and_sift(Chunk& chunk);
  void remember_end_of(const Chunk& chunk);

  const Timeline& timeline_;
  const Selection& selection_;
  Progress& progress_;
  const bool sifts_after_merge_;
  const Authors authors_;
  Sieve sieve_;
  std::deque<Sieve> own_sieves_;  // of streams that are shared
  ThreadDirectory directory_;
  std::vector<std::unique_ptr<Source>> unread_;
  Merge merge_;
  std::optional<std::int64_t> previous_time_;
  const Stream* previous_loss_ = nullptr;
  bool saw_loss_ = false;
};

// Reads to the end on `workers` threads. Each in its turn reads a chunk, then calls `prepare` while
// the others do their own, and calls `deliver` once the earlier chunks have been delivered. So a
// chunk's events stay in one core's cache. One that waits for its turn reads the streams ahead,
// which leaves only the merge and the naming of authors to the turns. `deliver` returns false to
// stop.
void read_in_parallel(Reader& reader, std::size_t workers,
                      const std::function<void(std::size_t worker, const Chunk&)>& prepare,
                      const std::function<bool(std::size_t worker, const Chunk&)>& deliver);

}  // namespace weft
