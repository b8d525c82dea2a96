#include "recording/thread_history.h"

#include <algorithm>
#include <map>

namespace weft {

void sort_by_time(std::vector<ThreadRecord>& records) {
  const auto is_earlier = [](const ThreadRecord& a, const ThreadRecord& b) {
    return a.from < b.from;
  };
  if (!std::is_sorted(records.begin(), records.end(), is_earlier))
    std::stable_sort(records.begin(), records.end(), is_earlier);
}

std::vector<ThreadRecord> latest_names(std::span<const ThreadRecord> records, std::size_t most) {
  struct Last {
    const ThreadRecord* record;
    bool was_renamed = false;
  };
  std::map<std::uint32_t, Last> latest;
  std::size_t count = 0;
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    const auto last = latest.find(record->key);
    if (last == latest.end()) {
      if (count >= most) continue;
      latest.emplace(record->key, Last{&*record});
      ++count;
    } else if (!last->second.was_renamed && last->second.record->comm != record->comm) {
      last->second.was_renamed = true;
      ++count;
    }
  }
  std::vector<ThreadRecord> kept;
  for (const auto& [key, last] : latest) {
    if (last.was_renamed) kept.push_back(nameless_before(*last.record));
    kept.push_back(*last.record);
  }
  return kept;
}

}  // namespace weft
