#include "analysis/vcpu_windows.h"

#include <algorithm>
#include <map>

#include "model/gaps.h"
#include "model/scheduler.h"
#include "timeline/placement.h"
#include "timeline/reader.h"

namespace weft {
namespace {

// A vCPU with more events than this outside one window has lost its kvm_entry.
constexpr std::size_t kMostWaiting = 1 << 20;

// An event counts once the host's next KVM event shows that the host's trace covers it.
class Vcpu {
 public:
  Vcpu(const Machine& guest, std::int32_t cpu, WindowCheck& check)
      : guest_(guest), cpu_(cpu), check_(check) {}

  void add_guest_event(std::int64_t ts) {
    if (last_ == Meaning::guest_entry) ++inside_;
    if (last_ != Meaning::guest_exit) return;
    waiting_.push_back(ts);
    if (waiting_.size() > kMostWaiting) forget_until(ts);
  }

  void add_host_event(Meaning what, std::int64_t ts) {
    // Two of a kind in a row mean that one is missing.
    if (what != last_) {
      check_.checked += inside_;
      for (const std::int64_t waiting : waiting_) judge(waiting, ts);
    }
    inside_ = 0;
    waiting_.clear();
    last_ = ts >= unknown_until_ ? what : Meaning::none;
    last_at_ = ts;
  }

  void forget_until(std::int64_t ts) {
    last_ = Meaning::none;
    unknown_until_ = std::max(unknown_until_, ts);
    inside_ = 0;
    waiting_.clear();
  }

 private:
  void judge(std::int64_t ts, std::int64_t entered_at) {
    ++check_.checked;
    const std::int64_t distance =
        std::min(wrapping_difference(ts, last_at_), wrapping_difference(entered_at, ts));
    if (distance <= 0) return;
    ++check_.outside;
    check_.worst_ns = std::max(check_.worst_ns, distance);
    if (check_.beyond_error && distance > guest_.error_ns(ts, cpu_).value_or(0))
      ++*check_.beyond_error;
  }

  const Machine& guest_;
  const std::int32_t cpu_;
  WindowCheck& check_;
  Meaning last_ = Meaning::none;
  std::int64_t last_at_ = 0;
  std::int64_t unknown_until_ = INT64_MIN;
  std::uint64_t inside_ = 0;
  std::vector<std::int64_t> waiting_;
};

bool has_kvm_events(const Part& part) {
  const auto has = [&](Meaning what) {
    return std::ranges::any_of(part.trace->types(), [what](const EventType* type) {
      return meaning_of(*type).meaning == what;
    });
  };
  return has(Meaning::guest_entry) && has(Meaning::guest_exit);
}

class Checker {
 public:
  explicit Checker(const Timeline& timeline)
      : timeline_(timeline), checks_(timeline.machines.size()), vcpus_(timeline.machines.size()) {
    for (const Part& part : timeline.parts) {
      for (std::size_t guest = 0; guest < checks_.size(); ++guest) {
        const Machine& machine = timeline.machines[guest];
        if (machine.is_guest() && machine.recorder == part.machine && !checks_[guest] &&
            has_kvm_events(part)) {
          add_guest(guest, part);
        }
      }
    }
  }

  bool has_work() const { return !hosts_.empty(); }

  void add(const Event& event) {
    const Part& part = timeline_.part_of(event.stream());
    if (const auto host = hosts_.find(&part); host != hosts_.end()) add_to(host->second, event);
    std::vector<Vcpu>& vcpus = vcpus_[part.machine];
    const auto cpu = static_cast<std::size_t>(event.stream().cpu);
    if (cpu < vcpus.size() && event.type->kind != Kind::lost) vcpus[cpu].add_guest_event(event.ts);
  }

  std::vector<std::optional<WindowCheck>> result() && { return std::move(checks_); }

 private:
  struct Host {
    Host(const Part& part, ThreadTable& threads) : scheduler(part, part.trace->kernel, threads) {}

    Scheduler scheduler;
    std::map<std::int32_t, Vcpu*> by_thread;
  };

  void add_guest(std::size_t guest, const Part& part) {
    const Machine& machine = timeline_.machines[guest];
    WindowCheck& check = checks_[guest].emplace();
    if (machine.error_ns(0)) check.beyond_error = 0;
    Host& host = hosts_.try_emplace(&part, part, threads_).first->second;
    std::vector<Vcpu>& vcpus = vcpus_[guest];
    vcpus.reserve(machine.vcpu_threads.size());
    for (const std::int32_t thread : machine.vcpu_threads) {
      Vcpu& vcpu = vcpus.emplace_back(machine, static_cast<std::int32_t>(vcpus.size()), check);
      if (thread != kNoThread) host.by_thread[thread] = &vcpu;
    }
  }

  static void add_to(Host& host, const Event& event) {
    const KernelAction& action = host.scheduler.add(event);
    if (event.type->kind == Kind::lost) {
      for (const auto& [thread, vcpu] : host.by_thread) vcpu->forget_until(end_of_gap(event));
    } else if (action.meaning == Meaning::guest_entry || action.meaning == Meaning::guest_exit) {
      if (const auto vcpu = host.by_thread.find(action.tid); vcpu != host.by_thread.end())
        vcpu->second->add_host_event(action.meaning, event.ts);
    }
  }

  const Timeline& timeline_;
  ThreadTable threads_{timeline_};
  std::vector<std::optional<WindowCheck>> checks_;
  std::vector<std::vector<Vcpu>> vcpus_;  // by machine
  std::map<const Part*, Host> hosts_;
};

}  // namespace

std::vector<std::optional<WindowCheck>> check_vcpu_windows(const Timeline& timeline,
                                                           Progress& progress) {
  Checker checker(timeline);
  if (checker.has_work()) {
    const Selection everything;
    Reader reader(timeline, everything, Authors::none, progress);
    reader.resume(open_for_tracking(timeline));
    for (Chunk chunk; reader.read(chunk);) {
      for (const Event& event : chunk.events) checker.add(event);
    }
  }
  return std::move(checker).result();
}

}  // namespace weft
