#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace weft {

// Percentiles in bounded memory. Each power of two has 128 buckets, so a percentile is within 0.4%
// of the true value, and exact below 256.
class Histogram {
 public:
  void add(std::uint64_t value) {
    const std::size_t bucket = bucket_of(value);
    if (bucket >= counts_.size()) [[unlikely]] {
      counts_.resize(bucket + 1);
    }
    ++counts_[bucket];
    ++count_;
    total_ += static_cast<double>(value);
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  std::uint64_t count() const { return count_; }
  double total() const { return total_; }
  std::uint64_t max() const { return max_; }

  // By nearest rank: the least value that `percent` of all are at or below. 0 if there are none.
  std::uint64_t percentile(unsigned percent) const;

 private:
  static constexpr unsigned kBits = 7;

  static std::size_t bucket_of(std::uint64_t value) {
    const unsigned dropped = std::bit_width(value >> kBits | 1) - 1;
    return (std::size_t{dropped} << kBits) + (value >> dropped);
  }
  static std::uint64_t middle_of(std::size_t bucket);

  std::vector<std::uint64_t> counts_;
  std::uint64_t count_ = 0;
  double total_ = 0;
  std::uint64_t min_ = UINT64_MAX;
  std::uint64_t max_ = 0;
};

}  // namespace weft
