#pragma once

#include "recording/threads.h"

// Shortening a history of threads, so that a name that is gone reads as unknown and not as another.
namespace weft {

// The same thread, with the empty name that stands for an unknown one.
inline ThreadRecord nameless_from(const ThreadRecord& record, Ticks time) {
  return {time, record.key, record.vpid, record.pid, record.tid, {}, record.reused_at};
}

// Stands for earlier records that are gone, so that this one's name does not cover their time.
inline ThreadRecord nameless_before(const ThreadRecord& record) {
  constexpr std::uint64_t kOverANanosecond = 8;
  const auto time = static_cast<std::uint64_t>(record.from);
  return nameless_from(record, Ticks{time < kOverANanosecond ? 0 : time - kOverANanosecond});
}

// Keeps the order of those with equal times.
void sort_by_time(std::vector<ThreadRecord>& records);

// About `most` of `records`, which are in order: the last name of each of the latest threads. Their
// earlier names become unknown.
std::vector<ThreadRecord> latest_names(std::span<const ThreadRecord> records, std::size_t most);

}  // namespace weft
