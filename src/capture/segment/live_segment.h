#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/options.h"
#include "capture/segment/segment_file.h"
#include "recording/manifest.h"

namespace weft {

// The segment of a running recorder: sized, configured, and removed when it is destroyed.
class LiveSegment {
 public:
  struct Place {
    std::string directory;
    uid_t uid;
    std::vector<int> cpus;
  };

  // Without program events the segment has no rings, and only carries requests to save.
  LiveSegment(const RecordOptions& options, const Place& place, const RecordingClock& clock);
  ~LiveSegment();

  const SegmentFile& operator*() const { return *file_; }
  const SegmentFile* operator->() const { return file_.get(); }
  std::uint64_t ring_memory() const { return memory_; }

  // The segment of that user which fits in `room` bytes of addresses; makes an annex if there is
  // none. Only one thread may call this.
  const SegmentFile& rings_for(uid_t user, std::uint64_t room);

  // Leaves the segment in memory, as a killed recorder would.
  void leave_for_recovery() { left_ = true; }

  // Maps the pages of busy rings ahead of their writers, a little at a time. True if more remains.
  bool warm_up();

 private:
  const std::string directory_;
  const std::string filters_;
  std::vector<int> cpus_;  // those with a ring
  std::uint64_t memory_ = 0;
  bool left_ = false;
  std::unique_ptr<SegmentFile> file_;
  std::map<std::uint32_t, std::uint32_t> warmed_;  // bytes, by ring
};

}  // namespace weft
