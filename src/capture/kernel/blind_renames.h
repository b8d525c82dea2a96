#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "capture/kernel/task_table.h"

namespace weft {

// Finds out who was renamed, in kernels such as 6.18 whose task_rename names only the caller.
//
// That may have renamed any thread of its process that had the old name, and a new thread has its
// creator's. Where there are several, the rename waits until one is seen with the new name, in
// /proc or as it exits. Until then they all keep the old one.
class BlindRenames {
 public:
  using NameNow = std::function<std::optional<std::string>(std::int32_t tid)>;

  explicit BlindRenames(TaskTable& table) : table_(table) {}

  void add(Ticks time, std::int32_t caller, std::string_view before, std::string_view comm);
  void seen(std::int32_t tid, std::string_view comm);
  // Looks at the threads in question, if a rename has come since the last call.
  void look(const NameNow& name_now);

 private:
  struct Step {
    Ticks time;
    std::string comm;
  };
  // The successive names of one thread.
  struct Series {
    std::int32_t pid;
    std::int32_t caller;
    std::string first;
    std::vector<Step> steps;
  };

  bool give_to(const dat::TaskName& task, std::string_view comm, bool only_its_own);

  TaskTable& table_;
  std::deque<Series> waiting_;
  bool has_news_ = false;
};

}  // namespace weft
