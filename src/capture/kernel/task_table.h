#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "dat/task_table.h"

namespace weft {

// Who the living tasks are. Its size follows their number, not the length of the recording.
//
// Each record is given out when it begins to hold, and again when it ends. So any recent stretch
// of that output, together with living(), names every task that ran during the stretch.
class TaskTable {
 public:
  // Takes records that were given out earlier, in order.
  void remember(const std::vector<dat::TaskName>& records);
  // Adds those of `tasks` that are new to it.
  void found(const std::vector<dat::TaskName>& tasks);
  // After events were missed: from `time` on, `tasks` are all the tasks.
  void correct(Ticks time, const std::vector<dat::TaskName>& tasks);

  void forked(Ticks time, std::int32_t parent, std::int32_t child, bool is_thread,
              std::string_view comm);
  void renamed(Ticks time, std::int32_t tid, std::string_view before, std::string_view comm);
  void freed(std::int32_t tid, std::string_view comm);

  std::vector<dat::TaskName> take_output() { return std::exchange(output_, {}); }
  std::vector<dat::TaskName> living() const;
  const std::unordered_map<std::int32_t, dat::TaskName>& by_tid() const { return living_; }
  // Null if it is not known.
  const dat::TaskName* find(std::int32_t tid) const;

 private:
  void begin(dat::TaskName task);

  std::unordered_map<std::int32_t, dat::TaskName> living_;
  // The kernel reuses a tid before it frees the task that had it. This counts such frees to come.
  std::unordered_map<std::int32_t, unsigned> overdue_frees_;
  std::vector<dat::TaskName> output_;
};

// Every task in /proc, or none if its numbers are not the kernel's.
std::vector<dat::TaskName> scan_tasks();
// The names that ftrace itself remembers.
std::vector<dat::TaskName> saved_task_names();
// To and from the text of saved_cmdlines, which has only each task's last name.
std::string command_lines(const std::vector<dat::TaskName>& tasks);
std::vector<dat::TaskName> parse_command_lines(const std::string& text);
// The name in the kernel's events, given that in /proc.
std::string_view event_comm(std::string_view proc_comm);

}  // namespace weft
