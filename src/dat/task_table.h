#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dat/options.h"
#include "event/thread_record.h"

// Who each task was, and when: a private option, since the saved command lines have room for only
// one name a task and no process.
namespace weft::dat {

inline constexpr OptionId kTaskTableOption = OptionId::task_table;

// Holds until the next record with the same tid. A tid's first also covers the time before it.
struct TaskName {
  Ticks from{};  // raw; 0 if the task was there before the trace
  std::int32_t tid = 0;
  std::int32_t pid = 0;  // 0 if unknown
  std::string comm;

  bool operator==(const TaskName&) const = default;
};

ThreadRecord record_of(TaskName task);

// Each record is u64 from, s32 tid and s32 pid, always little-endian, then the name and a NUL.
// Tables can be joined end to end.
std::string encode_task_table(std::span<const TaskName> tasks);
// Ignores a last record that is cut short.
std::vector<TaskName> decode_task_table(std::string_view payload);

}  // namespace weft::dat
