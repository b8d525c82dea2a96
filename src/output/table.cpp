#include "output/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"

namespace weft {

std::string table(const std::vector<Row>& rows, std::size_t left_columns) {
  if (rows.size() < 2) return "";
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += i < left_columns ? fmt::format("{:<{}}", row[i], widths[i])
                               : fmt::format("{:>{}}", row[i], widths[i]);
      text += i + 1 < row.size() ? "  " : "\n";
    }
  }
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

bool in_nanoseconds(const Timeline& timeline) {
  return std::all_of(timeline.parts.begin(), timeline.parts.end(),
                     [](const Part& part) { return part.in_nanoseconds; });
}

}  // namespace weft
