#include "capture/watcher/watched_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/units.h"
#include "capture/session/cgroup.h"
#include "capture/session/machine.h"
#include "capture/watcher/waits.h"
#include "ring/counter.h"

namespace weft {
namespace {

constexpr std::size_t kMostRemembered = 4096;

}  // namespace

const symbols::Unwound& WatchedProcess::unwind(const symbols::Registers& registers, Bytes stack,
                                               std::int64_t taken_at, std::int64_t now) {
  constexpr std::size_t kMostVersions = 64;
  const auto version_at = [this](std::int64_t time) {
    const auto later = versions_.upper_bound(time);
    return later != versions_.begin() ? std::prev(later)->second : 0;
  };
  const auto since = version_at(taken_at);
  if (refreshed_at_ <= taken_at) {
    space_.refresh();
    refreshed_at_ = now;
    if (space_.version() != version_at(now)) versions_[now] = space_.version();
    if (versions_.size() > kMostVersions) versions_.erase(versions_.begin());
  }
  space_.unwind(registers, stack, unwound_, since);
  return unwound_;
}

void WatchedProcess::find_python(const ThreadFiles& thread, SampleBook& book, std::int64_t now) {
  if (python_) return;
  const bool has_new_code = std::exchange(searched_version_, space_.version()) != space_.version();
  if (!has_new_code && now < next_python_search_) return;
  const std::string maps = thread.text_of("maps", SIZE_MAX);
  python_ = PythonProcess::find(thread.tid(), maps, book);
  // The search takes about 20 ns for each byte.
  const auto pause = static_cast<std::int64_t>(maps.size()) * 4000;
  next_python_search_ = maps.find("python") != std::string::npos ? now + pause : INT64_MAX;
}

void WatchedProcess::put_python_in(std::vector<symbols::Location>& stack,
                                   const PythonProcess::Places& places) {
  const std::optional<symbols::Location> interpreter = space_.locate(python_->interpreter());
  const auto is_pythons = [&](symbols::Location frame) {
    return !interpreter || frame.module == interpreter->module ||
           python_->is_of_library(modules_.at(frame.module).path);
  };
  stack.erase(std::ranges::find_if(stack, is_pythons), stack.end());
  stack.insert(stack.end(), places.begin(), places.end());
}

std::int64_t WatchedProcess::read_throttled_ns(const Quota& quota) {
  char buffer[1024];
  const ssize_t size = ::pread(quota.statistics.get(), buffer, sizeof buffer, 0);
  const std::string_view text(buffer, std::max<ssize_t>(size, 0));
  const std::string_view key = quota.is_version2 ? "\nthrottled_usec " : "\nthrottled_time ";
  const std::size_t at = text.find(key);
  if (at == std::string_view::npos) return quota.throttled_ns;
  return leading_number<std::int64_t>(text.substr(at + key.size())).value_or(0) *
         (quota.is_version2 ? 1000 : 1);
}

void WatchedProcess::find_quotas(const ThreadFiles& thread) {
  static const std::string mounts = try_read_file("/proc/self/mountinfo").value_or("");
  quotas_.clear();
  for (const auto& [directory, is_version2] :
       cgroups_above("cpu", thread.text_of("cgroup"), mounts)) {
    const std::string limit =
        try_read_file(directory + (is_version2 ? "/cpu.max" : "/cpu.cfs_quota_us")).value_or("");
    if (leading_number<std::int64_t>(limit) <= 0) continue;
    Quota& quota = quotas_.emplace_back(
        Quota{Fd(::open((directory + "/cpu.stat").c_str(), O_RDONLY | O_CLOEXEC)), is_version2, 0});
    quota.throttled_ns = read_throttled_ns(quota);
  }
}

std::int64_t WatchedProcess::throttled_ns(const ThreadFiles& thread, std::int64_t now) {
  for (Quota& quota : quotas_) {
    const std::int64_t ns = read_throttled_ns(quota);
    throttled_ns_ += ns - std::exchange(quota.throttled_ns, ns);
  }
  if (now >= next_quota_search_) {
    next_quota_search_ = now + kSecond / 4;
    find_quotas(thread);
  }
  return throttled_ns_;
}

std::string WatchedProcess::target_of(const ThreadFiles& thread, int descriptor, bool in_full) {
  std::string link = thread.link(fmt::format("fd/{}", descriptor));
  if (!link.starts_with("socket:")) return link;
  if (const auto known = sockets_.find(link); known != sockets_.end()) return known->second;
  if (!in_full) return link;
  if (sockets_.size() == kMostRemembered) sockets_.clear();
  return sockets_[link] = describe_socket(thread, descriptor, link);
}

std::vector<std::string> WatchedProcess::take_far_ends(const ThreadFiles& thread,
                                                       std::int64_t now) {
  if (now < next_far_ends_) return {};
  const std::uint64_t began = ring::read_clock(CLOCK_THREAD_CPUTIME_ID);
  FarEnds ends = find_far_ends(thread, far_ends_);
  const auto cost = static_cast<std::int64_t>(ring::read_clock(CLOCK_THREAD_CPUTIME_ID) - began);
  // The looks have only a few percent of a core, for all processes.
  const std::int64_t part_of_time = ends == far_ends_ ? 2000 : 400;
  next_far_ends_ = now + std::min(cost * part_of_time, 3 * kSecond);
  const bool gives_all = now >= next_full_far_ends_;
  if (gives_all) next_full_far_ends_ = now + 2 * kSecond;
  std::vector<std::string> targets;
  for (const auto& [link, target] : ends) {
    if (!target.empty() && (gives_all || !far_ends_.contains(link))) targets.push_back(target);
  }
  far_ends_ = std::move(ends);
  return targets;
}

pid_t WatchedProcess::thread_with(std::int32_t vtid) {
  if (vtid <= 0) return 0;
  if (tids_.size() == kMostRemembered) tids_.clear();
  pid_t& tid = tids_[vtid];
  if (tid == 0 || !path_exists(fmt::format("/proc/{}/task/{}", pid_, tid)))
    tid = outer_tid(pid_, vtid);
  return tid;
}

}  // namespace weft
