#include "formats/chrome/threads.h"

#include <fmt/core.h>

#include "base/numbers.h"

namespace weft::chrome {

std::int32_t Threads::Numbers::claim(std::string_view wanted) {
  std::int32_t number = whole_number<std::int32_t>(wanted).value_or(0);
  while (number <= 0 || !taken_.insert(number).second) number = ++next_;
  return number;
}

template <class Tasks>
auto& Threads::find(Tasks& tasks, std::string_view id, Numbers& numbers) {
  // Writers that have only reals add this.
  if (id.ends_with(".0") && whole_number<double>(id)) id.remove_suffix(2);
  auto found = tasks.find(id);
  if (found != tasks.end()) return found->second;
  found = tasks.try_emplace(std::string(id)).first;
  found->second.number = numbers.claim(id);
  table_.check_threads(numbers.size());
  return found->second;
}

std::int32_t Threads::number_of(std::string_view pid, std::string_view tid) {
  if (last_number_ != 0 && tid == last_tid_ && pid == last_pid_) return last_number_;
  last_pid_ = pid;
  last_tid_ = tid;
  return last_number_ = find(find(processes_, pid, pids_).threads, tid, tids_).number;
}

void Threads::name_process(std::string_view pid, std::string_view name) {
  find(processes_, pid, pids_).name = name;
}

void Threads::name_thread(std::string_view pid, std::string_view tid, std::string_view name) {
  find(find(processes_, pid, pids_).threads, tid, tids_).name = name;
}

// A thread without a name goes by its process's, and by the ids that it could not keep.
void Threads::finish() {
  const auto lost_id = [](std::string_view kind, const std::string& id, const Task& task) {
    if (id.empty() || id == std::to_string(task.number)) return std::string();
    return whole_number<double>(id) ? fmt::format("{} {}", kind, id) : id;
  };
  for (const auto& [pid, process] : processes_) {
    const std::string outer = process.name.empty() ? lost_id("pid", pid, process) : process.name;
    for (const auto& [tid, thread] : process.threads) {
      const std::string inner = lost_id("tid", tid, thread);
      const std::string_view between = outer.empty() || inner.empty() ? "" : " ";
      table_.comms[thread.number] =
          thread.name.empty() ? fmt::format("{}{}{}", outer, between, inner) : thread.name;
      table_.groups[thread.number] = process.number;
    }
  }
}

}  // namespace weft::chrome
