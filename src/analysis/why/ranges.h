#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weft::why {

// Stretches of time, in order and apart. For one thread at a time.
class Ranges {
 public:
  Ranges() = default;
  Ranges(std::int64_t begin, std::int64_t end) { append(begin, end); }

  // `begin` must not be before end().
  void append(std::int64_t begin, std::int64_t end) {
    if (begin >= end) return;
    if (!empty() && ranges_.back().end == begin) {
      ranges_.back().end = end;
    } else {
      ranges_.push_back({begin, end, total_});
    }
    total_ += end - begin;
  }

  // Adds what `other` has between two times.
  void append(const Ranges& other, std::int64_t begin, std::int64_t end) {
    for (auto range = other.first_after(begin); range != other.ranges_.end() && range->begin < end;
         ++range) {
      append(std::max(begin, range->begin), std::min(end, range->end));
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Range& range : ranges_) visit(range.begin, range.end);
  }

  Ranges without(const Ranges& other) const {
    Ranges rest;
    std::int64_t from = INT64_MIN;
    other.for_each([&](std::int64_t begin, std::int64_t end) {
      rest.append(*this, from, begin);
      from = end;
    });
    rest.append(*this, from, INT64_MAX);
    return rest;
  }

  bool empty() const { return ranges_.empty(); }
  std::size_t size() const { return ranges_.size(); }
  std::int64_t begin() const { return ranges_.front().begin; }
  std::int64_t end() const { return ranges_.back().end; }
  std::int64_t total() const { return total_; }

  std::int64_t total_between(std::int64_t begin, std::int64_t end) const {
    if (size() == 1) {
      begin = std::max(begin, ranges_[0].begin);
      end = std::min(end, ranges_[0].end);
      return begin < end ? end - begin : 0;
    }
    return begin < end ? total_before(end) - total_before(begin) : 0;
  }

 private:
  struct Range {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t earlier_total;
  };

  std::vector<Range>::const_iterator first_after(std::int64_t ts) const {
    const auto is_over = [ts](const Range& range) { return range.end <= ts; };
    // Questions mostly come in the order of time.
    constexpr std::size_t kNear = 2;
    auto low = ranges_.begin() + (std::clamp(last_found_, kNear, size() + kNear) - kNear);
    auto high = ranges_.begin() + std::min(last_found_ + kNear, size());
    if (low != ranges_.begin() && !is_over(low[-1])) low = ranges_.begin();
    if (high != ranges_.end() && is_over(*high)) high = ranges_.end();
    const auto found = std::partition_point(low, high, is_over);
    last_found_ = found - ranges_.begin();
    return found;
  }

  std::int64_t total_before(std::int64_t ts) const {
    const auto range = first_after(ts);
    if (range == ranges_.end()) return total_;
    return range->earlier_total + (ts > range->begin ? ts - range->begin : 0);
  }

  std::vector<Range> ranges_;
  std::int64_t total_ = 0;
  mutable std::size_t last_found_ = 0;
};

}  // namespace weft::why
