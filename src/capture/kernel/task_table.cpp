#include "capture/kernel/task_table.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/session/machine.h"
#include "ftrace/session.h"

namespace weft {

void TaskTable::remember(const std::vector<dat::TaskName>& records) {
  for (const dat::TaskName& record : records) living_[record.tid] = record;
}

void TaskTable::found(const std::vector<dat::TaskName>& tasks) {
  for (const dat::TaskName& task : tasks) {
    if (!living_.contains(task.tid)) begin(task);
  }
}

void TaskTable::correct(Ticks time, const std::vector<dat::TaskName>& tasks) {
  std::unordered_map<std::int32_t, dat::TaskName> before = std::exchange(living_, {});
  overdue_frees_.clear();
  for (const dat::TaskName& task : tasks) {
    const auto known = before.find(task.tid);
    if (known != before.end() && known->second.pid == task.pid && known->second.comm == task.comm) {
      living_.insert(before.extract(known));
    }
  }
  for (auto& [tid, ended] : before) output_.push_back(std::move(ended));
  for (const dat::TaskName& task : tasks) {
    if (!living_.contains(task.tid)) begin({time, task.tid, task.pid, task.comm});
  }
}

void TaskTable::forked(Ticks time, std::int32_t parent, std::int32_t child, bool is_thread,
                       std::string_view comm) {
  const auto creator = living_.find(parent);
  const std::int32_t creator_pid = creator == living_.end() ? 0 : creator->second.pid;
  if (living_.contains(child)) ++overdue_frees_[child];
  begin({time, child, is_thread ? creator_pid : child, std::string(comm)});
}

void TaskTable::renamed(Ticks time, std::int32_t tid, std::string_view before,
                        std::string_view comm) {
  dat::TaskName& task = living_[tid];
  task.tid = tid;
  // /proc may have been read after this rename.
  if (task.from == Ticks{0}) task.comm = before;
  begin({time, tid, task.pid, std::string(comm)});
}

void TaskTable::freed(std::int32_t tid, std::string_view comm) {
  if (const auto overdue = overdue_frees_.find(tid); overdue != overdue_frees_.end()) {
    if (--overdue->second == 0) overdue_frees_.erase(overdue);
    return;
  }
  auto entry = living_.extract(tid);
  output_.push_back(entry ? std::move(entry.mapped())
                          : dat::TaskName{{}, tid, 0, std::string(comm)});
}

void TaskTable::begin(dat::TaskName task) {
  const auto [entry, is_new] = living_.try_emplace(task.tid);
  if (!is_new) output_.push_back(std::move(entry->second));
  output_.push_back(task);
  entry->second = std::move(task);
}

std::vector<dat::TaskName> TaskTable::living() const {
  std::vector<dat::TaskName> tasks;
  tasks.reserve(living_.size());
  for (const auto& [tid, task] : living_) tasks.push_back(task);
  return tasks;
}

const dat::TaskName* TaskTable::find(std::int32_t tid) const {
  const auto found = living_.find(tid);
  return found != living_.end() ? &found->second : nullptr;
}

// /proc adds what a worker is doing, and gives kernel threads their full names.
std::string_view event_comm(std::string_view proc_comm) {
  constexpr std::size_t kLongest = 15;
  if (proc_comm.ends_with('\n')) proc_comm.remove_suffix(1);
  if (proc_comm.starts_with("kworker/") && !proc_comm.starts_with("kworker/R")) {
    proc_comm = proc_comm.substr(0, proc_comm.find_first_of("+-"));
  }
  return proc_comm.substr(0, kLongest);
}

std::vector<dat::TaskName> scan_tasks() {
  std::vector<dat::TaskName> tasks;
  if (!ftrace::in_first_pid_namespace()) return tasks;
  for (const pid_t pid : list_pids()) {
    for (const std::string& thread : list_directory(fmt::format("/proc/{}/task", pid))) {
      if (const auto comm = try_read_file(fmt::format("/proc/{}/task/{}/comm", pid, thread))) {
        tasks.push_back({{}, std::atoi(thread.c_str()), pid, std::string(event_comm(*comm))});
      }
    }
  }
  return tasks;
}

std::vector<dat::TaskName> saved_task_names() {
  return parse_command_lines(try_read_file(ftrace::Instance().path("saved_cmdlines")).value_or(""));
}

// One line that trace-cmd cannot parse would hide all that follow.
std::string command_lines(const std::vector<dat::TaskName>& tasks) {
  std::map<std::int32_t, std::string> last;
  for (const dat::TaskName& task : tasks) last[task.tid] = task.comm;
  std::string text;
  for (auto& [tid, comm] : last) {
    std::replace(comm.begin(), comm.end(), '\n', '?');
    if (comm.find_first_not_of(" \t\v\f\r") != comm.npos) text += fmt::format("{} {}\n", tid, comm);
  }
  return text;
}

std::vector<dat::TaskName> parse_command_lines(const std::string& text) {
  std::vector<dat::TaskName> tasks;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t space = line.find(' ');
    if (space == line.npos || line.ends_with(" <...>")) continue;
    tasks.push_back({{}, std::atoi(line.data()), 0, std::string(line.substr(space + 1))});
  }
  return tasks;
}

}  // namespace weft
