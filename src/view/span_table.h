#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "analysis/stats.h"
#include "model/span_events.h"
#include "view/item.h"

namespace weft::view {

// The durations of spans by name, as `weft stats` counts them, with when they came and a way back
// to the slow, the usual and the open ones.
class SpanTable {
 public:
  static constexpr std::size_t kColumns = 256;

  struct Instance {
    std::int64_t begin = 0;
    std::int64_t duration = -1;  // or its age
    std::uint32_t part = 0;
    std::int32_t tid = kNoThread;
  };
  // Four to a power of two.
  struct Bucket {
    std::uint64_t count = 0;
    Instance slowest;
    std::array<Instance, 32> latest;  // of each of its narrower buckets in a Histogram
    std::array<std::uint32_t, kColumns> columns{};  // how many began in each column_width()
  };
  struct Row {
    std::string name;
    SpanStats stats;
    std::vector<std::unique_ptr<Bucket>> buckets;  // null if empty
    std::vector<Instance> open;                    // the oldest first

    SpanPlace place_of(const Instance& one, bool is_open = false) const {
      return {one.part, one.tid, one.begin, wrapping_sum(one.begin, one.duration), name, is_open};
    }
    // The one that `why` takes for the median. There must be a whole one.
    Instance median() const;
    // Null if it has ended, or may have.
    const Instance* find_open(const Span& span) const;
    // No fewer than are as slow or as old as this.
    std::uint64_t count_from(std::int64_t duration) const;
  };

  // The least duration in a bucket.
  static std::uint64_t floor_of(std::size_t bucket) {
    const std::size_t dropped = std::max<std::size_t>(bucket >> kBits, 1) - 1;
    return (bucket - (dropped << kBits)) << dropped;
  }

  explicit SpanTable(std::int64_t origin) : origin_(origin) {}

  // A tracker numbers names in the order of their first events.
  void name(const Span& span, const Event& event) {
    if (span.name == row_count_) [[unlikely]] {
      add_row(event.type->name);
    }
  }
  void add_open(const Span& span) { rows[span.name].stats.add(span, 0); }
  void add_ages(std::vector<OpenSpan> never_ended);
  void add(const Span& span, const Event& end) {
    name(span, end);
    Row& row = rows[span.name];
    if (!row.stats.add(span, end.ts)) return;
    const std::int64_t duration = span.duration_until(end.ts);
    const std::size_t place = Histogram::bucket_of(duration, kBits);
    const auto time = static_cast<std::uint64_t>(
        std::max<std::int64_t>(wrapping_difference(span.begin, origin_), 0));
    if (place >= row.buckets.size() || !row.buckets[place] || time >> shift_ >= kColumns)
        [[unlikely]] {
      make_room(row, place, time);
    }
    Bucket& bucket = *row.buckets[place];
    const Instance instance{span.begin, duration, span.part, span.tid};
    ++bucket.count;
    ++bucket.columns[time >> shift_];
    bucket.latest[Histogram::bucket_of(duration) % bucket.latest.size()] = instance;
    if (duration > bucket.slowest.duration) bucket.slowest = instance;
  }

  Time column_width() const { return Time{1} << shift_; }

  std::vector<Row> rows;  // by Span::name

 private:
  static constexpr unsigned kBits = 2;

  void add_row(const std::string& name);
  void make_room(Row& row, std::size_t place, std::uint64_t time);

  const std::int64_t origin_;
  std::uint32_t row_count_ = 0;
  unsigned shift_ = 0;
};

}  // namespace weft::view
