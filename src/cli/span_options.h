#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

// What the commands that answer about spans share.
namespace weft::cli {

Option span_option(std::vector<std::string>& globs);

// Refuses a name that is not among `known`, and says what would do.
void check_name(const std::string& typed, std::string_view noun,
                const std::vector<std::string>& known);
// Likewise for a glob that matches none.
void check_span_globs(const std::vector<std::string>& globs, const std::vector<std::string>& names);

// "10%", as 0.1.
double parse_percentage(const std::string& text);

// A number of spans, or a part of them.
struct Portion {
  std::uint64_t count = 0;  // 0 for a part
  double part = 0;

  // A part is rounded up, and is at least 1.
  std::uint64_t of(std::uint64_t all) const;
};
// "20" or "1%".
Portion parse_portion(const std::string& text, std::uint64_t most);

}  // namespace weft::cli
