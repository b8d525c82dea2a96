#pragma once

#include <deque>
#include <memory>

#include "model/scheduler.h"
#include "output/perfetto/cpu_bundles.h"
#include "output/perfetto/open_calls.h"
#include "output/perfetto/tracks.h"

namespace weft::perfetto {

// The kernel events of one machine. Perfetto draws nothing for interrupt vectors, for stalls or for
// the time that a vCPU spends in its guest, so those get slices of their own as well.
class KernelWriter {
 public:
  KernelWriter(const Timeline& timeline, Sequence& sequence, Tracks& tracks, bool plain_states)
      : timeline_(timeline), sequence_(sequence), tracks_(tracks), plain_states_(plain_states) {}

  static bool can_write(const Stream& stream) {
    return stream.domain == Domain::kernel && stream.cpu >= 0 &&
           stream.cpu < FtraceEventBundle::kMostCpus;
  }

  // Losses too.
  void add(const Event& event, const Thread& author);
  // An event that a filter leaves out.
  void skip(const Event& event);
  void finish();

 private:
  struct Style {
    FtracePayload payload;
    CpuBundles::SwitchFields switch_fields;
    Scheduler& scheduler;
    const Scheduler::Rule& rule;
    SliceName vector;
  };
  struct Cpu {
    CpuBundles bundles;
    std::int64_t last_ts;
    std::int32_t running = kNoThread;
    Track* vectors = nullptr;
    Track* vcpu = nullptr;  // whose slice is open
  };
  struct Vcpu {
    Track* track;
    SliceName name;
  };

  Style& style_of(const Event& event);
  Cpu& cpu_of(const Stream& stream);
  Scheduler& scheduler_of(const Stream& stream);
  std::int32_t waker_of(const Event& event, const Style& style);
  void follow(const Event& event, const KernelAction& action, Cpu& cpu, bool is_written);
  bool& has_waking(std::int32_t tid) {
    return wakings_.get(static_cast<std::uint32_t>(tid), [] { return false; });
  }
  void make_runnable(const Event& event, const KernelAction& action, std::int32_t waker,
                     const Style& style, Cpu& cpu);
  void lose(const Event& loss, Cpu& cpu);
  Vcpu make_vcpu(const Event& event, const KernelAction& action, const Thread& author);
  void write_slices(const Event& event, const KernelAction& action, const Thread& author,
                    const Style& style, Cpu& cpu);
  void write_stall(const Stall& stall, std::int64_t end);
  void end_slice(Track* track, std::int64_t ts);

  const Timeline& timeline_;
  Sequence& sequence_;
  Tracks& tracks_;
  const bool plain_states_;
  ThreadTable threads_{timeline_};
  FlatMap<std::unique_ptr<Scheduler>> schedulers_;  // by trace
  FlatMap<Style> styles_;
  FlatMap<Cpu> cpus_;
  OpenCalls calls_;
  FlatMap<bool> wakings_;  // by thread: whether its wake-up has begun with a sched_waking
  FlatMap<Vcpu> vcpus_;
  FlatMap<Track*> stalls_;      // by thread and kind
  std::deque<Thread> stalled_;  // which need not have written an event
  FlatMap<bool> authors_;
  // Threads of unknown processes, with when they were first seen. Only switches would name them.
  std::deque<std::pair<Thread, std::int64_t>> orphans_;
  bool saw_switch_ = false;
};

}  // namespace weft::perfetto
