#pragma once

#include <cstdint>
#include <vector>

#include "timeline/reader.h"

namespace weft {

// Reads sources that are still being written, a round at a time. A round merges all that lies
// before a horizon, and takes at most one batch more from each source.
class LiveReader {
 public:
  // The arguments must outlive the reader.
  LiveReader(const Timeline& timeline, const Selection& selection, Authors authors);

  // A live source's read() returns false when it has nothing yet, and is then asked again. Of two
  // events with the same time, that of the lower `rank` is first.
  void add(Source& source, std::uint64_t rank);

  // After read() has returned false. No source should get a further event before `horizon`.
  void begin_round(std::int64_t horizon);
  // As Reader::read, to the round's end. Late events come in chunks of their own.
  bool read(Chunk& chunk);

  // Whether some event waits for a later horizon.
  bool holds_events() const;
  ThreadDirectory& directory() { return reader_->directory(); }
  // Between rounds: starts a new directory, which ends the life of every Thread.
  void forget_threads() { reader_ = make_reader_(); }

 private:
  struct Lane {
    Source* source;
    std::uint64_t rank;
    Batch batch;
    std::size_t next = 0;  // the first event of `batch` that no round has taken

    bool holds_events() const { return next != batch.events.size(); }
    bool has_event_before(std::int64_t horizon);
  };
  class Window;

  std::size_t end_of_run(Chunk& chunk, std::size_t begin);
  void take_run_of_mixed(Chunk& chunk);

  Progress progress_;
  const std::function<std::unique_ptr<Reader>()> make_reader_;
  std::unique_ptr<Reader> reader_;
  std::vector<Lane> lanes_;
  std::int64_t latest_ = INT64_MIN;  // of all the events given
  // A chunk that has both late and timely events, and how much of it has been given.
  Chunk mixed_;
  std::size_t mixed_given_ = 0;
};

}  // namespace weft
