#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/totals.h"
#include "timeline/reader.h"

namespace weft {

struct LiveResult {
  int command_status = 0;
  Totals totals;  // of the events that were read, which are those that passed the filters
  std::uint64_t late = 0;
  std::uint64_t uncounted_gaps = 0;  // losses of unknown size
  bool lost_uncounted = false;       // these two as in Outcome
  bool failed = false;
  std::vector<std::string> remarks;
};

// Counts what a live session has read.
class LiveTally {
 public:
  explicit LiveTally(const Timeline& timeline) : timeline_(timeline) {}

  void count(const Chunk& chunk);

  const LiveResult& counts() const { return counts_; }
  // On late events, and on all losses but those of this machine's programs.
  std::vector<std::string> remarks() const;

 private:
  void count_loss(const Event& event);

  const Timeline& timeline_;
  LiveResult counts_;
  std::uint64_t kernel_losses_ = 0;
  std::map<std::string, std::uint64_t> peer_losses_;
};

}  // namespace weft
