#pragma once

#include "view/item.h"

namespace weft::view {

// How many events there are in each of some equal steps from time 0. The step doubles as needed.
class Density {
 public:
  void add(Time time) {
    while (time >> shift_ >= kSteps) [[unlikely]] {
        widen();
      }
    ++counts_[time >> shift_];
  }

  Time step() const { return Time{1} << shift_; }
  // Up to the step that holds `end`.
  std::span<const std::uint64_t> counts(Time end) const {
    return std::span(counts_).first(std::min((end >> shift_) + 1, kSteps));
  }

 private:
  static constexpr Time kSteps = 2048;

  void widen() {
    for (Time i = 0; i < kSteps / 2; ++i) counts_[i] = counts_[2 * i] + counts_[2 * i + 1];
    std::fill(counts_.begin() + kSteps / 2, counts_.end(), 0);
    ++shift_;
  }

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(kSteps);
  unsigned shift_ = 0;
};

}  // namespace weft::view
