#pragma once

#include <span>
#include <vector>

#include "analysis/histogram.h"
#include "timeline/spans.h"

namespace weft::view {

// The durations of spans by name, as `weft stats` counts them, with a way back to the slow ones.
class SpanTable {
 public:
  struct Bucket {
    std::uint64_t count = 0;
    Span slowest{};
  };
  struct Row {
    Histogram durations;
    std::vector<Bucket> buckets;  // four to a power of two
  };

  // The least duration in a bucket.
  static std::uint64_t floor_of(std::size_t bucket);

  explicit SpanTable(const Timeline& timeline) : directory_(timeline), pairer_(directory_) {}

  void add(std::span<const Event> events, bool wanted);
  void finish() { pairer_.finish(); }

  // Each name has the row at its place.
  const std::vector<SpanPairer::Name>& names() const { return pairer_.names(); }
  const std::vector<Row>& rows() const { return rows_; }

 private:
  ThreadDirectory directory_;
  SpanPairer pairer_;
  std::vector<Span> completed_;
  std::vector<Row> rows_;
};

}  // namespace weft::view
