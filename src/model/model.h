#pragma once

#include <map>
#include <memory>

#include "model/scheduler.h"
#include "model/spans.h"

// What events mean. Every answer is worked out from what these trackers yield, so all agree.
namespace weft {

// The threads, the schedulers and the spans of a whole timeline. Its user gives a kernel's events
// to that kernel's scheduler, and a program's to `spans`.
class Model {
 public:
  // From here, the same events yield the same stints and spans as they did the first time.
  struct Checkpoint {
    Saved<ThreadInfo> threads;
    std::map<std::uint32_t, Scheduler::Checkpoint> schedulers;  // by part
    SpanTracker::Checkpoint spans;
  };

  // The references must outlive the model, and the directory its checkpoints too.
  Model(const Timeline& timeline, ThreadDirectory& directory, SpanListener& listener,
        const Checkpoint& from = {})
      : threads(timeline, from.threads), spans(timeline, directory, listener, from.spans) {
    for (const auto& [place, saved] : from.schedulers) {
      const Part& part = timeline.parts[place];
      schedulers_.try_emplace(place, part, part.trace->kernel, threads, saved);
    }
  }

  // `otherwise` counts in the first call, if the trace says nothing of its kernel.
  Scheduler& scheduler_of(const Part& part, const KernelFacts& otherwise = {}) {
    const auto known = schedulers_.find(part.trace->index);
    if (known != schedulers_.end()) return known->second;
    return schedulers_
        .try_emplace(part.trace->index, part, kernel_of(*part.trace, otherwise), threads)
        .first->second;
  }

  Checkpoint checkpoint() {
    Checkpoint made{.threads = threads.save(), .spans = spans.checkpoint()};
    for (auto& [part, scheduler] : schedulers_) made.schedulers[part] = scheduler.checkpoint();
    return made;
  }

  ThreadTable threads;
  SpanTracker spans;

 private:
  std::map<std::uint32_t, Scheduler> schedulers_;
};

}  // namespace weft
