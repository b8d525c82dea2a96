#include "capture/watcher/rivals.h"

#include <fmt/core.h>

#include <ctime>

#include "base/numbers.h"
#include "base/units.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

constexpr std::size_t kMostRivals = 32;
constexpr std::size_t kMostThreadsSurveyed = 256;
constexpr std::int64_t kStaleSurvey = 500 * kMillisecond;

std::int64_t ns_on(clockid_t clock) {
  timespec time{};
  return ::clock_gettime(clock, &time) == 0 ? time.tv_sec * kSecond + time.tv_nsec : 0;
}

// Anyone may read that clock, and it is far cheaper than the process's files.
std::int64_t cpu_ns_of_process(pid_t pid) {
  clockid_t clock = 0;
  return ::clock_getcpuclockid(pid, &clock) == 0 ? ns_on(clock) : 0;
}

}  // namespace

void Rivals::survey() {
  const std::map<pid_t, std::int64_t> before = std::exchange(cpu_ns_, {});
  std::size_t surveyed = 0;
  std::map<pid_t, ThreadFiles> busy;
  for (const pid_t pid : list_pids()) {
    const std::int64_t ns = cpu_ns_[pid] = cpu_ns_of_process(pid);
    const auto earlier = before.find(pid);
    if (before.empty() || ns - (earlier != before.end() ? earlier->second : 0) < kMillisecond)
      continue;
    const std::vector<std::string> tasks = list_directory(fmt::format("/proc/{}/task", pid));
    if (surveyed + tasks.size() > kMostThreadsSurveyed) continue;
    surveyed += tasks.size();
    for (const std::string& name : tasks) {
      ThreadFiles thread(whole_number<pid_t>(name).value_or(0));
      const std::optional<ThreadFiles::Status> status = thread.status();
      if (status && status->state == 'R' && busy.size() < kMostRivals)
        busy.emplace(thread.tid(), std::move(thread));
    }
  }
  busy_ = std::move(busy);
}

const std::vector<Rivals::Rival>& Rivals::at(std::int64_t now) {
  if (std::exchange(read_at_, now) == now) return rivals_;
  if (now >= next_survey_) {
    const bool is_first = now - std::exchange(surveyed_at_, now) > kStaleSurvey;
    if (is_first) cpu_ns_.clear();
    const std::int64_t began = ns_on(CLOCK_THREAD_CPUTIME_ID);
    survey();
    const std::int64_t cost = ns_on(CLOCK_THREAD_CPUTIME_ID) - began;
    next_survey_ = now + (is_first ? 4 * kMillisecond
                                   : std::clamp(50 * cost, 10 * kMillisecond, kStaleSurvey / 2));
  }
  rivals_.clear();
  for (auto& [tid, thread] : busy_) {
    const std::optional<ThreadFiles::Status> status = thread.status();
    const std::optional<ThreadFiles::Times> times = thread.times();
    if (status && times) rivals_.push_back({tid, status->comm, status->cpu, times->cpu_ns});
  }
  return rivals_;
}

}  // namespace weft
