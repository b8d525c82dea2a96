#pragma once

#include <string>

#include "analysis/span_groups.h"
#include "analysis/stats.h"

// Whole answers, safe for a terminal.
namespace weft {

// A line for each of these peers.
std::string unsynchronised_as_text(const std::vector<std::string>& names);

// `groups` is null unless they were asked for.
using Groups = std::vector<GroupedSpans>;
std::string stats_as_text(const Stats& stats, const Groups* groups, const Timeline& timeline);
std::string stats_as_json(const Stats& stats, const Groups* groups, const Timeline& timeline);

// Every input's structure and clocks, and how they were put on one timeline.
std::string describe(const Timeline& timeline);

}  // namespace weft
