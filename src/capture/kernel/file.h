#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/census.h"

namespace weft {

// The trace.dat that a spool makes as it is now. The spool must not change while this is in use.
class KernelFile {
 public:
  // `setup` must outlive it.
  KernelFile(const KernelSetup& setup, const std::string& spool, KernelEnding ending);

  const KernelEnding& ending() const { return ending_; }
  std::optional<Ticks> lowest_timestamp() const;
  Totals write(const std::string& path, const RecordingClock& clock, Ticks origin) const;

 private:
  std::vector<KernelSpool::Segment> segments_of(const std::string& stream) const;
  SpoolReader reader_of(std::size_t buffer, unsigned cpu) const;
  template <class Wanted>
  std::vector<dat::TaskName> task_records(Wanted wanted) const;
  std::vector<dat::TaskName> needed_tasks() const;
  std::vector<dat::Option> options(const RecordingClock& clock, Ticks origin) const;
  std::vector<dat::BufferContents> buffers(Ticks origin) const;

  const KernelSetup& setup_;
  KernelEnding ending_;
  KernelSpool::Listing listing_;
  KernelCensus census_;
};

}  // namespace weft
