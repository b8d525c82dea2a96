#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "analysis/histogram.h"
#include "model/open_spans.h"
#include "timeline/selected_source.h"

namespace weft {

struct SpanStats {
  Histogram durations;
  std::uint64_t unmatched = 0;  // begins and ends that have no partner
  std::int64_t slowest_at = 0;  // when the slowest began
  std::uint64_t open = 0;       // of the unmatched, those that never ended
  std::int64_t oldest_age = 0;  // of those
  std::int64_t oldest_at = 0;

  bool empty() const { return unmatched == 0 && durations.count() == 0; }

  // Returns whether it was wanted, and had a duration to count.
  bool add(const Span& span, std::int64_t end) {
    if (!span.is_wanted || span.extent != Span::Extent::whole) [[unlikely]] {
      unmatched += span.is_wanted;
      return false;
    }
    const auto duration = static_cast<std::uint64_t>(span.duration_until(end));
    if (duration >= durations.max()) slowest_at = span.begin;
    durations.add(duration);
    return true;
  }

  void add_age(const OpenSpan& unended) {
    if (open++ != 0 && unended.age() <= oldest_age) return;
    oldest_age = unended.age();
    oldest_at = unended.span->begin;
  }
};

// Where events were lost, and why.
struct LossPlace {
  std::uint32_t part;
  Domain domain;
  std::string instance;
  std::int32_t cpu;
  LossReason reason;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const LossPlace&) const = default;
};

struct LossStats {
  std::uint64_t events = 0;  // in the gaps whose size is known
  std::uint64_t gaps = 0;
  std::uint64_t uncounted = 0;  // gaps whose size is not
  std::int64_t from = INT64_MAX;
  std::int64_t to = INT64_MIN;
};

struct Stats {
  std::uint64_t events = 0;  // losses apart
  std::uint64_t lost = 0;
  std::int64_t first = INT64_MAX;  // times of events and losses
  std::int64_t last = INT64_MIN;
  std::map<std::string, std::uint64_t> by_name;
  std::map<std::string, SpanStats> spans;
  std::map<LossPlace, LossStats> losses;
};

// Counts the selected events. A span counts if its begin is selected and its end is within the
// selection's times.
Stats gather_stats(const Timeline& timeline, const Selection& selection, Progress& progress);

}  // namespace weft
