#pragma once

#include <algorithm>
#include <vector>

#include "symbols/location.h"

namespace weft::symbols {

// Values by ranges of addresses, which may overlap.
template <class Value>
class RangeIndex {
 public:
  void add(Range range, Value value) {
    entries_.push_back({range, 0, std::move(value)});
    is_sorted_ = false;
  }

  // Those that contain the address, the one that starts last first.
  std::vector<Value> at(std::uint64_t address) {
    if (!std::exchange(is_sorted_, true)) sort();
    std::vector<Value> found;
    auto entry = std::ranges::upper_bound(entries_, address, {}, start_of);
    while (entry != entries_.begin() && (--entry)->reach > address) {
      if (entry->range.contains(address)) found.push_back(entry->value);
    }
    return found;
  }

 private:
  struct Entry {
    Range range;
    std::uint64_t reach;  // the highest end of this and all before it
    Value value;
  };

  static std::uint64_t start_of(const Entry& entry) { return entry.range.start; }

  void sort() {
    std::ranges::stable_sort(entries_, {}, start_of);
    std::uint64_t reach = 0;
    for (Entry& entry : entries_) entry.reach = reach = std::max(reach, entry.range.end);
  }

  std::vector<Entry> entries_;
  bool is_sorted_ = true;
};

}  // namespace weft::symbols
