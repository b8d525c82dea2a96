#include "analysis/histogram.h"

namespace weft {

std::uint64_t Histogram::middle_of(std::size_t bucket) {
  const std::size_t dropped = std::max<std::size_t>(bucket >> kBits, 1) - 1;
  return ((bucket - (dropped << kBits)) << dropped) + (std::uint64_t{1} << dropped) / 2;
}

std::uint64_t Histogram::percentile(unsigned percent) const {
  const auto rank =
      static_cast<std::uint64_t>((static_cast<unsigned __int128>(count_) * percent + 99) / 100);
  if (rank >= count_) return max_;
  if (rank <= 1) return min_;
  std::size_t bucket = 0;
  for (std::uint64_t seen = counts_[0]; seen < rank; seen += counts_[bucket]) ++bucket;
  return std::clamp(middle_of(bucket), min_, max_);
}

}  // namespace weft
