#pragma once

#include <string>
#include <vector>

#include "capture/options.h"
#include "capture/programs/catalog.h"
#include "capture/totals.h"

// What the user should know about a finished recording: why it may hold less than they expected.
namespace weft {

// Why there are no program events, globs that matched nothing, and names that had to be changed.
std::vector<std::string> remarks_on_selection(const RecordOptions& options,
                                              const SegmentFile& segment, const Catalog& catalog,
                                              const Totals& totals);

// For each kind of loss, the option that would have kept the events.
std::vector<std::string> remarks_on_losses(const Totals& totals, const ring::Layout& layout,
                                           std::uint64_t ring_memory, std::uint64_t bytes_written);

// For saves of which SaveSchedule::Save::may_lack_trigger() held.
std::string remark_on_late_saves(std::uint64_t count);

}  // namespace weft
