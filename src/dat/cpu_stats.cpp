#include "dat/cpu_stats.h"

#include <charconv>

#include "base/lines.h"
#include "base/text.h"
#include "dat/limits.h"

namespace weft::dat {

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
      if (key == "read events") all.back().read_events = number;
      if (key == "dropped events" || key == "commit overrun") all.back().refused += number;
    }
  }
  return all;
}

}  // namespace weft::dat
