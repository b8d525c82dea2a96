#include "dat/cpu_stats.h"

#include <fmt/core.h>

#include <charconv>

#include "base/lines.h"
#include "base/text.h"
#include "dat/limits.h"

namespace weft::dat {
namespace {

void add_gap_in(std::string_view line, std::vector<OffGap>& gaps) {
  if (!line.starts_with(kOffGapKey)) return;
  const std::string_view times = trim(line.substr(kOffGapKey.size()));
  OffGap gap;
  const char* space = std::from_chars(times.begin(), times.end(), gap.from).ptr;
  if (space == times.end() || std::from_chars(space + 1, times.end(), gap.until).ec != std::errc())
    return;
  if (gap.from <= gap.until && (gaps.empty() || gaps.back().from < gap.from)) gaps.push_back(gap);
}

}  // namespace

std::string off_gap_lines(std::span<const OffGap> gaps) {
  std::string lines;
  for (const OffGap& gap : gaps)
    lines += fmt::format("{} {} {}\n", kOffGapKey, gap.from, gap.until);
  return lines;
}

std::vector<OffGap> off_gaps_in(std::string_view stats) {
  std::vector<OffGap> gaps;
  while (!stats.empty()) add_gap_in(take_line(stats), gaps);
  return gaps;
}

std::vector<CpuStats> read_cpu_stats(const Container& file) {
  std::vector<CpuStats> all;
  std::string_view instance;
  for (const StoredOption& option : file.options) {
    if (option.id != OptionId::cpu_stat) continue;
    for (std::string_view text = option.text(); !text.empty() && all.size() <= kMostStreams;) {
      const std::string_view line = take_line(text);
      const std::size_t colon = line.find(':');
      if (colon == std::string_view::npos) continue;
      const std::string_view key = line.substr(0, colon);
      const std::string_view value = trim(line.substr(colon + 1));
      std::uint64_t number = 0;
      std::from_chars(value.data(), value.data() + value.size(), number);
      if (key == "Buffer") instance = value.substr(0, 255);
      if (key == "CPU") all.push_back({std::string(instance), static_cast<std::uint32_t>(number)});
      if (all.empty()) continue;
      add_gap_in(line, all.back().off_gaps);
      if (key == "read events") all.back().read_events = number;
      if (key == "dropped events" || key == "commit overrun") all.back().refused += number;
    }
  }
  return all;
}

}  // namespace weft::dat
