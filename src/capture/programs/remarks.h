#pragma once

#include <optional>
#include <string>

#include "capture/programs/catalog.h"
#include "capture/programs/site_notes.h"
#include "capture/programs/thread_log.h"
#include "capture/source.h"

// What the user should know about a finished recording: why it may hold less than they expected.
namespace weft {

// The tracepoints that the executables of the command and of the attached processes list.
std::vector<SiteNote> sites_in_programs(const RecordOptions& options);

// Adds the totals of a session's program events to `outcome`, with remarks on them. `bytes` is what
// the events took, or nothing if the disk is to blame for their losses.
void account_for_programs(const Stage& stage, const Totals& totals, const Catalog& catalog,
                          const ThreadLog* threads, std::optional<std::uint64_t> bytes,
                          Outcome& outcome);

// For saves of which SaveSchedule::Save::may_lack_trigger() held.
std::string remark_on_late_saves(std::uint64_t count);

}  // namespace weft
