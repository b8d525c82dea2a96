#include "analysis/histogram.h"

#include <utility>

namespace weft {

std::uint64_t Histogram::middle_of(std::size_t bucket) {
  const std::size_t dropped = std::max<std::size_t>(bucket >> kBits, 1) - 1;
  return ((bucket - (dropped << kBits)) << dropped) + (std::uint64_t{1} << dropped) / 2;
}

void Histogram::store(std::uint64_t value, std::uint64_t times) {
  if (counts_.empty() && kept_.size() + times <= kMostKept) {
    kept_.insert(kept_.end(), times, value);
    return;
  }
  counts_.resize(std::max(counts_.size(), bucket_of(value) + 1));
  counts_[bucket_of(value)] += times;
  for (const std::uint64_t kept : std::exchange(kept_, {})) store(kept, 1);
}

template <class Visit>
void Histogram::for_each(Visit visit) const {
  for (const std::uint64_t value : kept_) visit(value, 1);
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    if (counts_[bucket] != 0) visit(middle_of(bucket), counts_[bucket]);
  }
}

void Histogram::add(const Histogram& other) {
  other.for_each([&](std::uint64_t value, std::uint64_t times) { store(value, times); });
  count_ += other.count_;
  total_ += other.total_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

std::array<std::uint64_t, 65> Histogram::by_width() const {
  std::array<std::uint64_t, 65> counts{};
  for_each(
      [&](std::uint64_t value, std::uint64_t times) { counts[std::bit_width(value)] += times; });
  return counts;
}

std::uint64_t Histogram::at_rank(std::uint64_t rank) const {
  if (rank >= count_) return max_;
  if (rank <= 1) return min_;
  if (counts_.empty()) {
    std::vector<std::uint64_t> values = kept_;
    const auto found = values.begin() + static_cast<std::ptrdiff_t>(rank - 1);
    std::nth_element(values.begin(), found, values.end());
    return *found;
  }
  std::size_t bucket = 0;
  for (std::uint64_t seen = counts_[0]; seen < rank; seen += counts_[bucket]) ++bucket;
  return std::clamp(middle_of(bucket), min_, max_);
}

}  // namespace weft
