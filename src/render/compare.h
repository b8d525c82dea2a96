#pragma once

#include <span>
#include <string>

#include "analysis/compare.h"

// All text is safe for a terminal.
namespace weft {

struct ComparisonSetting {
  bool is_of_tail = false;
  // For each run that an example may be from, what `weft why` needs to read it, ready for a shell.
  std::vector<std::string> runs;
};

// One object, with its line end.
std::string comparison_as_json(const compare::Comparison& comparison,
                               const ComparisonSetting& setting);

// A row for each, and the details of the first.
std::string comparisons_as_text(std::span<const compare::Comparison> comparisons,
                                const ComparisonSetting& setting);

// The details of one, as the opening of `why`'s text. Empty if all its spans are among the slowest.
std::string tail_as_text(const compare::Comparison& comparison);

// "http:request: p50 +25% (+21% to +29%)", or that it hangs.
std::string regression_as_text(const compare::Comparison& comparison);

// What both forms share.
namespace compare {

std::string_view name_of(Verdict verdict);
std::string_view name_of(Measure measure);
std::string command_for(const Example& example, const ComparisonSetting& setting);

}  // namespace compare
}  // namespace weft
