#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "formats/imported/table.h"

namespace weft::chrome {

// Gives each process and thread a number. The file's own stays if it is one that Linux could have
// given: positive, and for a thread, used in no other process.
class Threads {
 public:
  explicit Threads(imported::Table& table) : table_(table) {}

  std::int32_t number_of(std::string_view pid, std::string_view tid);
  void name_process(std::string_view pid, std::string_view name);
  void name_thread(std::string_view pid, std::string_view tid, std::string_view name);
  // Fills in the table's names and groups.
  void finish();

 private:
  struct Task {
    std::int32_t number = 0;
    std::string name;
  };
  struct Process : Task {
    std::map<std::string, Task, std::less<>> threads;
  };
  class Numbers {
   public:
    std::int32_t claim(std::string_view wanted);
    std::size_t size() const { return taken_.size(); }

   private:
    std::set<std::int32_t> taken_;
    std::int32_t next_ = 5'000'000;  // above any of Linux's
  };

  template <class Tasks>
  auto& find(Tasks& tasks, std::string_view id, Numbers& numbers);

  imported::Table& table_;
  std::map<std::string, Process, std::less<>> processes_;
  Numbers pids_;
  Numbers tids_;
  // Most events are of the thread before.
  std::string last_pid_;
  std::string last_tid_;
  std::int32_t last_number_ = 0;
};

}  // namespace weft::chrome
