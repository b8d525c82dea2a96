#pragma once

#include <string>
#include <vector>

#include "analysis/stats.h"

namespace weft::view {

// The durations of spans by name, as `weft stats` counts them, with a way back to the slow ones.
class SpanTable {
 public:
  struct Bucket {
    std::uint64_t count = 0;
    std::int64_t begin = 0;  // of the slowest
    std::int64_t duration = -1;
  };
  struct Row {
    std::string name;
    SpanStats stats;
    std::vector<Bucket> buckets;  // four to a power of two
  };

  // The least duration in a bucket.
  static std::uint64_t floor_of(std::size_t bucket) {
    const std::size_t dropped = std::max<std::size_t>(bucket >> kBits, 1) - 1;
    return (bucket - (dropped << kBits)) << dropped;
  }

  // A tracker numbers names in the order of their first events.
  void name(const Span& span, const Event& event) {
    if (span.name == rows.size()) rows.push_back({event.type->name});
  }
  void add_open(const Span& span) { rows[span.name].stats.add(span, 0); }
  void add_age(const OpenSpan& open) { rows[open.span->name].stats.add_age(open); }
  void add(const Span& span, const Event& end) {
    name(span, end);
    Row& row = rows[span.name];
    if (!row.stats.add(span, end.ts)) return;
    const std::int64_t duration = span.duration_until(end.ts);
    const std::size_t place = Histogram::bucket_of(duration, kBits);
    if (place >= row.buckets.size()) row.buckets.resize(place + 1);
    Bucket& bucket = row.buckets[place];
    ++bucket.count;
    if (duration > bucket.duration) bucket = {bucket.count, span.begin, duration};
  }

  std::vector<Row> rows;  // by Span::name

 private:
  static constexpr unsigned kBits = 2;
};

}  // namespace weft::view
