#include "capture/kernel/blind_renames.h"

#include <algorithm>
#include <set>

namespace weft {

void BlindRenames::add(Ticks time, std::int32_t caller, std::string_view before,
                       std::string_view comm) {
  constexpr std::size_t kMostWaiting = 16384;
  constexpr std::size_t kMostSteps = 64;
  if (before == comm) return;
  const dat::TaskName* own = table_.find(caller);
  if (own == nullptr || own->pid == 0) return table_.renamed(time, caller, before, comm);
  const std::int32_t pid = own->pid;
  std::vector<std::int32_t> candidates;
  for (const auto& [tid, task] : table_.by_tid()) {
    // /proc may have been read after this rename.
    if (task.pid == pid && (task.comm == before || (task.from == Ticks{0} && task.comm == comm)))
      candidates.push_back(tid);
  }
  const auto continues = [&](const Series& series) {
    return series.pid == pid && series.steps.back().comm == before;
  };
  auto series = std::ranges::find_if(
      waiting_, [&](const Series& it) { return continues(it) && it.caller == caller; });
  if (series == waiting_.end() && candidates.empty())
    series = std::ranges::find_if(waiting_, continues);
  if (series != waiting_.end()) {
    if (series->steps.size() == kMostSteps) series->steps.pop_back();
    series->steps.push_back({time, std::string(comm)});
  } else if (candidates.size() <= 1) {
    // There is none if a thread has taken its leader's number in an exec.
    return table_.renamed(time, candidates.empty() ? caller : candidates[0], before, comm);
  } else {
    if (waiting_.size() == kMostWaiting) waiting_.pop_front();
    waiting_.push_back({pid, caller, std::string(before), {{time, std::string(comm)}}});
  }
  has_news_ = true;
}

// `task` has been seen with the name `comm`.
bool BlindRenames::give_to(const dat::TaskName& task, std::string_view comm, bool only_its_own) {
  const auto series = std::ranges::find_if(waiting_, [&](const Series& it) {
    if (it.pid != task.pid || it.steps.back().comm != comm) return false;
    if (it.caller == task.tid && task.comm == it.first) return true;
    // Any thread would fit a series that comes back to its first name.
    return !only_its_own && task.comm == it.first && comm != it.first;
  });
  if (series == waiting_.end()) return false;
  const std::int32_t tid = task.tid;
  std::string_view before = series->first;
  for (const Step& step : series->steps)
    table_.renamed(step.time, tid, std::exchange(before, step.comm), step.comm);
  waiting_.erase(series);
  return true;
}

void BlindRenames::seen(std::int32_t tid, std::string_view comm) {
  const dat::TaskName* task = table_.find(tid);
  if (task != nullptr && !give_to(*task, comm, true)) give_to(*task, comm, false);
}

void BlindRenames::look(const NameNow& name_now) {
  if (!std::exchange(has_news_, false)) return;
  std::set<std::pair<std::int32_t, std::string_view>> wanted;
  for (const Series& series : waiting_) wanted.emplace(series.pid, series.first);
  std::vector<std::int32_t> tids;
  for (const auto& [tid, task] : table_.by_tid()) {
    if (wanted.contains({task.pid, task.comm})) tids.push_back(tid);
  }
  // Threads that get one name mostly get it in the order of their creation.
  std::ranges::sort(tids);
  for (const std::int32_t tid : tids) {
    if (const std::optional<std::string> comm = name_now(tid)) seen(tid, *comm);
  }
}

}  // namespace weft
