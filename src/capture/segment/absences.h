#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capture/segment/segment_file.h"
#include "recording/threads.h"

// Processes that belong to a recording, and whose events it lacks. They are listed in the segment,
// so that every save and `recover` finds them, and each becomes a loss of unknown size.
namespace weft {

struct AbsentProcess {
  ThreadRecord who;  // its key is 0 if it is not known, and `from` is when it was noticed
  ring::Absence cause;
  std::uint32_t count;  // of those noted, with this one
};

// `key` is the thread_word of its pid, or 0. Any thread of the recorder may call this.
void note_absence(const SegmentFile& segment, ring::Absence cause, std::uint32_t key,
                  std::string_view comm);

// Notes those that left word because they could reach no door.
void collect_absences(const SegmentFile& segment);

// Those that were noted after the first `seen`, which it advances. If the list has lost some
// since, one nameless process stands for them.
std::vector<AbsentProcess> absences_after(const SegmentFile& segment, std::uint32_t& seen);

// The same, as the records that name them.
void add_names_of_absent(const SegmentFile& segment, std::uint32_t& seen,
                         std::vector<ThreadRecord>& records);

// For each cause: who is missing, and what would record them.
std::vector<std::string> remarks_on_absences(const SegmentFile& segment);

}  // namespace weft
