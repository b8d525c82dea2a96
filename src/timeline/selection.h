#pragma once

#include <cstdint>
#include <memory>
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

// What filters of whole spans have decided, for those who must choose a begin before they have read
// its end.
struct SpanVerdicts {
  std::vector<std::uint64_t> keys;  // sorted
  bool lists_passed = true;         // or else the keys are of the events that failed

  static std::uint64_t key_of(const Event& event);
  bool passes(const Event& event) const;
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
  // For the begins and ends that a filter of spans selects. Without it, such a filter is put to
  // each.
  std::shared_ptr<const SpanVerdicts> verdicts;

  static constexpr std::uint64_t kHardIrqFlag = 0x08;
  static constexpr std::uint64_t kSoftIrqFlag = 0x10;

  // Whether the filters ask who wrote an event, which is known only after the merge.
  bool needs_authors(const Timeline& timeline) const;

  // Marks the filters that ask what a begin cannot say. If `for_spans` is false, an end's own field
  // selects just that end. Returns whether there are any.
  bool find_span_filters(const Timeline& timeline, bool for_spans);
  // Whether one of those selects the spans of this name.
  bool judges_whole(const std::string& name) const;

  // Throws a UsageError for a selector that matches no event type, and warns of a field that no
  // selected type has.
  void check(const Timeline& timeline, Problems& problems) const;
};

}  // namespace weft
