#pragma once

#include <optional>
#include <vector>

#include "capture/options.h"
#include "capture/watcher/span_scanner.h"
#include "clock/scale.h"

namespace weft {

// The part of --save-on that a program cannot do, which only asks for a save at the end of a slow
// scoped span: it covers spans with an id, and those that stay open.
class SaveTriggers {
 public:
  SaveTriggers(const SegmentFile& segment, const std::vector<SaveOn>& rules, const Scale& scale);

  // The least time that any rule allows, in ticks.
  std::uint64_t shortest() const;

  // After each scan. If it `is_last`, open spans get no more time to end. Returns in how many
  // nanoseconds the next one passes its limit.
  std::int64_t check(SpanScanner& scanner, const std::vector<SpanScanner::Ended>& ended,
                     std::uint64_t now, bool is_last);
  bool may_have_missed(const SpanScanner& scanner) const;

 private:
  std::uint64_t limit_for(const std::string& name) const;
  bool has_thread(const SpanScanner::Open& span) const;
  void request(std::uint64_t ticks) const;

  const SegmentFile& segment_;
  const std::vector<SaveOn>& rules_;
  const Scale scale_;
  std::vector<std::uint64_t> limits_;  // by the scanner's names
  std::uint64_t next_check_ = 0;
  std::uint64_t next_limit_ = UINT64_MAX;
};

}  // namespace weft
