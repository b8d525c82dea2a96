#pragma once

#include <span>
#include <string>
#include <string_view>

#include "capture/programs/site_notes.h"
#include "timeline/filter.h"

// The filters of -u and -x, which traced programs apply themselves.
namespace weft {

// Whether such an option's value is a filter, and not a list of globs.
bool is_filter(std::string_view value);

// A ring::Filters; empty if there are none. Throws a UsageError for what a program cannot judge.
std::string compile_filters(std::span<const Filter> filters);

// Throws a UsageError if the sites show that reading would take a field from a span's end, or from
// a span around it.
void check_filters(std::span<const Filter> filters, std::span<const SiteNote> sites);

}  // namespace weft
