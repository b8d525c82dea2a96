#pragma once

#include <cstdint>
#include <vector>

#include "capture/segment/segment_file.h"
#include "recording/threads.h"

namespace weft {

// The recorder's side of one segment's thread notes, and of the doubts that stand for missing ones.
class ThreadNotes {
 public:
  // Between these times, threads whose vtid is `first_vtid` plus a multiple of `step` may have
  // started or been renamed without a note.
  struct Doubt {
    std::uint32_t first_vtid;
    std::uint32_t step;
    Ticks from;
    Ticks until;
  };
  struct News {
    // By time. One that a missing note may have outdated has no name.
    std::vector<ThreadRecord> records;
    std::vector<Doubt> doubts;
  };

  explicit ThreadNotes(const SegmentFile& segment);

  // Frees the notes that it takes. Its cost is that of the new ones, whatever the table's size.
  News take();

  // Whether a note about this thread may have been missing, at any time so far.
  bool may_have_missed(const ThreadRecord& record) const;

 private:
  void take_records(std::vector<ThreadRecord>& records);

  const SegmentFile& segment_;
  std::uint32_t next_number_ = 0;
  std::uint32_t ready_seen_ = 0;
  std::vector<std::uint32_t> awaited_;  // places of notes that had a number, but were not ready
  std::uint64_t lost_seen_ = 0;
  std::vector<Ticks> doubted_until_;  // for each of the segment's NameDoubts
};

// How often a thread started or was renamed, and found no free note.
std::uint64_t lost_thread_names(const SegmentFile& segment);

// Adds all that a killed recorder's segment still tells to the records that it had written.
void add_names_left_in(const SegmentFile& segment, std::vector<ThreadRecord>& records);

}  // namespace weft
