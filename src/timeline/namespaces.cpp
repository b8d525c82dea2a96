#include "timeline/namespaces.h"

#include <algorithm>
#include <map>
#include <set>

#include "timeline/merge.h"
#include "timeline/threads.h"

namespace weft {
namespace {

// A thread's records share their key and vpid; a reused key has another vpid.
using ThreadId = std::pair<std::uint32_t, std::int32_t>;

class Finder {
 public:
  Finder(const Timeline& timeline, std::set<ThreadId> unknown)
      : directory_(timeline), unknown_(std::move(unknown)) {}

  void search(Merge& merge, const Part& kernel) {
    for (MergedEvents merged; !unknown_.empty() && merge.read(merged, 4096);) {
      for (const Event& event : merged.events) {
        if (event.stream().trace == kernel.trace.get()) {
          see_kernel_event(event);
        } else if (event.type->kind != Kind::lost && event.stream().cpu != kNoCpu) {
          see_program_event(event);
        }
      }
    }
  }

  void fill_in(ThreadRecord& record) const {
    const auto outer = found_.find({record.key, record.vpid});
    if (record.tid != 0 || outer == found_.end()) return;
    record.tid = outer->second->tid;
    if (record.pid == 0) record.pid = std::max(outer->second->pid, 0);
  }

 private:
  void see_program_event(const Event& event) {
    const Thread& author = directory_.author_of(event);
    if (author.tid != kNoThread) return;
    const ThreadId id(event.tid, author.vpid);
    if (unknown_.contains(id)) running_[event.stream().cpu] = id;
  }

  void see_kernel_event(const Event& event) {
    const auto running = running_.find(event.stream().cpu);
    if (running == running_.end()) return;
    if (event.type->name == "sched:sched_switch") {
      if (unknown_.erase(running->second) != 0)
        found_[running->second] = &directory_.author_of(event);
    } else if (event.type->kind != Kind::lost) {
      return;
    }
    running_.erase(running);
  }

  ThreadDirectory directory_;
  std::set<ThreadId> unknown_;
  std::map<std::int32_t, ThreadId> running_;  // by CPU
  std::map<ThreadId, const Thread*> found_;
};

}  // namespace

void forget_outer_ids(Part& user) {
  for (ThreadRecord& record : user.threads) record.pid = record.tid = 0;
  user.has_inner_samples = true;
}

void find_outer_tids(const Timeline& timeline, const Part& kernel, Part& user) {
  std::set<ThreadId> unknown;
  for (const ThreadRecord& record : user.threads) {
    if (record.tid == 0) unknown.emplace(record.key, record.vpid);
  }
  const std::vector<const EventType*>& types = kernel.trace->types();
  const auto is_switch = [](const EventType* type) { return type->name == "sched:sched_switch"; };
  if (unknown.empty() || std::none_of(types.begin(), types.end(), is_switch)) return;
  std::vector<std::unique_ptr<Source>> sources = kernel.trace->open_sources(kernel.time);
  for (auto& source : user.trace->open_sources(user.time)) sources.push_back(std::move(source));
  Merge merge(std::move(sources));
  Finder finder(timeline, std::move(unknown));
  finder.search(merge, kernel);
  for (ThreadRecord& record : user.threads) finder.fill_in(record);
}

}  // namespace weft
