#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "timeline/filter.h"
#include "timeline/timeline.h"

namespace weft {

// Inclusive ranges of CPUs. None means every CPU.
struct CpuList {
  std::vector<std::pair<std::int32_t, std::int32_t>> ranges;

  // Adds a list such as "0,2-4". Throws a UsageError that shows the mistake.
  void add(std::string_view text);
  bool contains(std::int32_t cpu) const;
};

// Which events the user asked for.
struct Selection {
  std::int64_t from = INT64_MIN;  // both inclusive
  std::int64_t to = INT64_MAX;
  CpuList cpus;
  std::vector<Filter> filters;
  std::uint64_t hidden_flags = 0;  // kernel events with any of these common_flags are left out
  // Leaves out what trace-cmd prints no line for in this style.
  std::optional<BodyStyle> folding;

  static constexpr std::uint64_t kHardIrqFlag = 0x08;
  static constexpr std::uint64_t kSoftIrqFlag = 0x10;

  // Whether the filters ask who wrote an event, which is known only after the merge.
  bool needs_authors(const Timeline& timeline) const;

  // Throws a UsageError for a selector that matches no event type, and warns of a field that no
  // selected type has.
  void check(const Timeline& timeline, Problems& problems) const;
};

}  // namespace weft
