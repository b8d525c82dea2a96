#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace weft {

// Percentiles in bounded memory. Each power of two has 128 buckets, so a percentile is within 0.4%
// of the true value, and exact below 256. The buckets take tens of kilobytes, so the first values
// are kept as they are.
class Histogram {
 public:
  void add(std::uint64_t value) {
    if (const std::size_t bucket = bucket_of(value); bucket < counts_.size()) [[likely]] {
      ++counts_[bucket];
    } else {
      store(value, 1);
    }
    ++count_;
    total_ += static_cast<double>(value);
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  void add(const Histogram& other);

  std::uint64_t count() const { return count_; }
  double total() const { return total_; }
  std::uint64_t max() const { return max_; }

  // By nearest rank: the least value that `percent` of all are at or below. 0 if there are none.
  std::uint64_t percentile(unsigned percent) const { return at_rank(rank_of(percent, count_)); }
  static std::uint64_t rank_of(unsigned percent, std::uint64_t count) {
    return static_cast<std::uint64_t>((static_cast<unsigned __int128>(count) * percent + 99) / 100);
  }
  // The least has the rank 1.
  std::uint64_t at_rank(std::uint64_t rank) const;

  // How many values there are of each bit width: element n counts those from 2^(n-1) below 2^n.
  std::array<std::uint64_t, 65> by_width() const;

  // Each power of two has 2^`bits` buckets.
  static std::size_t bucket_of(std::uint64_t value, unsigned bits = kBits) {
    const unsigned dropped = std::bit_width(value >> bits | 1) - 1;
    return (std::size_t{dropped} << bits) + (value >> dropped);
  }

 private:
  static constexpr unsigned kBits = 7;
  static constexpr std::size_t kMostKept = 512;

  static std::uint64_t middle_of(std::size_t bucket);
  void store(std::uint64_t value, std::uint64_t times);
  template <class Visit>
  void for_each(Visit visit) const;

  std::vector<std::uint64_t> kept_;  // empty once there are counts
  std::vector<std::uint64_t> counts_;
  std::uint64_t count_ = 0;
  double total_ = 0;
  std::uint64_t min_ = UINT64_MAX;
  std::uint64_t max_ = 0;
};

}  // namespace weft
