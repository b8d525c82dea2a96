#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "base/file.h"
#include "base/spill.h"
#include "event/problems.h"
#include "formats/perf/header.h"

namespace weft::perf {

bool has_perf_magic(std::string_view start);

// The header and the intact records of a perf.data. Throws an Error if it has no usable header.
//
// perf writes in rounds, and each has what was in one ring buffer after another. So the records
// come in runs of rising times, which are merged.
class PerfFile {
 public:
  // The times between which damage may hide records.
  struct Hole {
    std::uint64_t from, until;
    bool is_final;
  };
  // All records that its ring had dropped or still held are later than `settled`.
  using Visit = std::function<void(const Record&, const Origin&, std::uint64_t settled)>;

  PerfFile(std::string its_path, Problems& its_problems);

  // The kernel's records in time order. Their bytes last as long as this. Call it once.
  void for_each_record(const Visit& visit);

  // For what is made from the records. Call it before any reading by other threads.
  Spill& add_spill() { return spills_.emplace_back(); }
  // Keeps the pages that were read from piling up in memory. Any thread may call it.
  void note_reading(std::uint64_t bytes) const;

  const std::string path;
  Problems& problems;
  Header header;
  bool is_pipe = false, is_compressed = false;
  std::int64_t ended = 0;  // in Unix time; never too early
  uid_t owner = 0;
  std::uint64_t record_bytes = 0;
  std::uint64_t first_time = UINT64_MAX, last_time = 0;
  std::uint64_t settled_at_end = 0;
  std::uint64_t overwritten_until = 0;  // 0 if no ring was
  std::vector<Hole> holes;

 private:
  class Scan;
  struct Run {
    const std::uint8_t *begin, *end;
    std::uint64_t time;  // of its first record
    std::uint64_t settled;
  };

  void read_main_file(const std::string& name);
  std::int64_t end_by_clock() const;
  void read_features(const std::string& name, Bytes all, std::uint64_t table);

  std::deque<MappedFile> files_;
  std::deque<Spill> spills_;
  std::vector<Run> runs_;
  mutable std::atomic<std::uint64_t> bytes_read_ = 0;
};

}  // namespace weft::perf
