#pragma once

#include <string>

#include "capture/options.h"
#include "capture/source.h"
#include "capture/totals.h"

namespace weft::cli {

// "1,200 events, 30 lost (20 full, 10 too_big)"
std::string count_events(const Totals& totals);
// Those counts, and ", 18.8 KiB in trace.weft".
std::string summarize(const Totals& totals, const std::string& output);

// A further line, if the recordings that were moved aside from `output` take much room.
std::string summarize_earlier(const std::string& output);

// The command to try on a recording.
std::string next_step(const std::string& output);
// The command that explains the span which caused a save.
std::string next_step_after_save(const std::string& save, const RecordOptions& options);

// Further lines: each peer's events, how its clock compares, and what went wrong.
std::string summarize_peers(const std::vector<PeerSummary>& peers);
bool needs_attention(const PeerSummary& peer);

}  // namespace weft::cli
