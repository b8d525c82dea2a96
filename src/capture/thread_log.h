#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/segment_file.h"
#include "recording/threads.h"

namespace weft {

// Follows the traced threads: their names, their ids outside their pid namespace, and their ends.
class ThreadLog {
 public:
  // Listens on the segment's pid socket. Of past records it keeps about `history` for recent(), and
  // always those that name live threads.
  ThreadLog(const SegmentFile& segment, std::size_t history);

  // The records that are new since the last call. With `look`, also looks at a few threads in /proc
  // for renames that libweft did not see, and frees the pool rings of those that have ended.
  std::vector<ThreadRecord> update(bool look);

  const std::vector<ThreadRecord>& recent() const { return recent_; }
  // True once after old records have been dropped.
  bool take_trimmed() { return std::exchange(trimmed_, false); }

  // All that a killed recorder's segment still tells.
  static std::vector<ThreadRecord> left_in(const SegmentFile& segment);

 private:
  void take_notes(std::vector<ThreadRecord>& records);
  void receive_pids();
  void translate(ThreadRecord& record);
  void look_at_threads(std::vector<ThreadRecord>& records);
  void free_rings_of_ended();
  void trim();

  const SegmentFile& segment_;
  const std::size_t history_;
  const bool proc_is_ours_;  // /proc numbers processes as the recorder does
  Fd socket_;
  std::uint32_t notes_seen_ = 0;
  std::map<std::uint32_t, pid_t> outer_pids_;   // by the key of a process's first thread
  std::map<std::uint32_t, ThreadRecord> live_;  // by key
  std::vector<std::uint32_t> ended_;            // keys
  std::uint32_t last_looked_at_ = 0;
  std::size_t looks_owed_ = 0;
  std::vector<ThreadRecord> recent_;
  bool trimmed_ = false;
};

}  // namespace weft
