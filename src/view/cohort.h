#pragma once

#include <mutex>

#include "analysis/compare/specimens.h"

namespace weft::view {

// Some of the spans of one name: a region of its heat map.
struct Region {
  std::int64_t from;   // of their begins; inclusive
  std::int64_t to;     // exclusive, as `most` is
  std::int64_t least;  // of their durations
  std::int64_t most;
};

// The sample that `weft compare` takes of the spans of one name, and what it finds there of any
// region. The spans in the region are the side "after", and the rest "before".
class SpanStudy {
 public:
  SpanStudy(const Timeline& timeline, const Selection& selection, std::string name,
            bool lacks_spans, Progress& progress);

  // The shortest duration among the slowest 1%, as `weft compare --slowest 1%` takes them, or among
  // the slowest two if those are more.
  std::int64_t tail_floor() const;
  // Whether the sample has every span.
  bool is_complete() const;
  compare::Both<compare::Cohort> split(const Region& region) const;
  // Its example is the slowest in the region.
  compare::Comparison compare(const Region& region, Progress& progress);

 private:
  const Timeline& timeline_;
  const std::string name_;
  std::mutex mutex_;  // for pieces_
  compare::PieceTable pieces_;
  compare::Series series_;
};

}  // namespace weft::view
