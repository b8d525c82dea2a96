#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/programs/thread_notes.h"
#include "capture/segment/segment_file.h"
#include "recording/threads.h"

namespace weft {

// How many records to keep for the events in a flight recorder's rings.
std::size_t longest_thread_history(const SegmentFile& segment);

// Follows the traced threads: their names, their ids outside their pid namespace, and their ends.
// A name that it cannot be sure of is left empty.
class ThreadLog {
 public:
  // Of past records it keeps about `history` for recent(), and always those that name live threads.
  ThreadLog(const SegmentFile& segment, std::size_t history);

  // The records that are new since the last call. With `look`, also looks at a few threads in /proc
  // for renames that libweft did not see, and frees the pool rings of those that have ended.
  std::vector<ThreadRecord> update(bool look);

  std::vector<ThreadRecord> recent() const;
  // True once after old records have been dropped.
  bool take_trimmed() { return std::exchange(trimmed_, false); }
  // What to tell the user if events from `oldest` on may need records that recent() has dropped.
  std::optional<std::string> remark_on_forgotten(std::optional<Ticks> oldest) const;

 private:
  // A bit for each key, so that no number of threads makes it large.
  class KeySet {
   public:
    void set(std::uint32_t key, bool is_in);
    bool contains(std::uint32_t key) const;
    std::vector<std::uint32_t> keys_in(const ThreadNotes::Doubt& doubt) const;

   private:
    std::map<std::uint32_t, std::vector<bool>> by_namespace_;
  };
  struct Source {
    const SegmentFile& segment;
    ThreadNotes notes;
    KeySet named;  // also of ended threads, whose keys may be used again
  };
  struct Live : ThreadRecord {
    bool is_from_proc = false;
  };

  void take_notes(std::vector<ThreadRecord>& records);
  void add_note(Source& source, ThreadRecord record, std::vector<ThreadRecord>& records);
  void add_doubt(Source& source, const ThreadNotes::Doubt& doubt,
                 std::vector<ThreadRecord>& records);
  void receive_pids(const SegmentFile& part);
  void translate(ThreadRecord& record);
  void look_at_threads(std::vector<ThreadRecord>& records);
  void free_rings_of_ended();
  void trim();

  const SegmentFile& segment_;
  const std::size_t history_;
  const bool proc_is_ours_;    // /proc numbers processes as the recorder does
  std::list<Source> sources_;  // the segment's parts
  std::uint32_t absences_seen_ = 0;
  std::map<std::uint32_t, pid_t> outer_pids_;  // by the key of a process's first thread
  std::map<std::uint32_t, Live> live_;         // by key
  std::vector<std::uint32_t> ended_;           // keys
  KeySet gone_;                                // keys whose threads were seen to have ended
  Ticks looked_at_{};                          // when the last of those was
  std::uint32_t last_looked_at_ = 0;
  std::size_t looks_owed_ = 0;
  std::vector<ThreadRecord> recent_;
  KeySet forgotten_;  // keys of records that were dropped from recent_
  std::uint64_t forgotten_count_ = 0;
  Ticks forgotten_until_{};
  bool trimmed_ = false;
};

}  // namespace weft
