#include "remote/sync/trace_clock.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <thread>

#include "base/error.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "ftrace/configure.h"
#include "ftrace/cpu_buffer.h"
#include "kevent/subbuffer.h"
#include "ring/counter.h"

namespace weft::sync {
namespace {

bool tscs_may_disagree() {
  return kCounterClock == kTscClock && counter_objection().has_value();
}

// The processor may otherwise read its counter early or late.
void finish_earlier_instructions() {
#if defined(__x86_64__)
  asm volatile("lfence" : : : "memory");
#else
  asm volatile("isb" : : : "memory");
#endif
}

class DirectClock final : public TraceClock {
 public:
  DirectClock(const std::string& name, std::int32_t id) : clock_(start_clock(name)), id_(id) {}

  std::string name() const override { return clock_.name; }
  bool is_per_cpu() const override { return id_ == ring::kCycleCounter && tscs_may_disagree(); }

  std::uint64_t now() override {
    finish_earlier_instructions();
    const std::uint64_t time = read_machine_clock(id_);
    finish_earlier_instructions();
    return time;
  }

  double hertz() override {
    if (id_ != ring::kCycleCounter) return 1e9;
    // Long enough for a rate well within the estimator's tolerance, even where readings are slow.
    constexpr std::chrono::milliseconds kBaseline{20};
    std::this_thread::sleep_for(kBaseline -
                                std::chrono::nanoseconds{monotonic_ns() - clock_.anchor_mono_ns});
    refine_clock(clock_);
    return static_cast<double>(clock_.scale.frequency());
  }

 private:
  RecordingClock clock_;
  std::int32_t id_;
};

// Writes a marker, and reads back the time that the kernel gave it.
class MarkerClock final : public TraceClock {
 public:
  explicit MarkerClock(std::string name)
      : name_(std::move(name)),
        instance_(changes_.create_private("sync")),
        layout_(kevent::SubbufferLayout::parse(ftrace::Instance().read("events/header_page"))),
        marker_(instance_.path("trace_marker_raw"), O_WRONLY),
        cpu_count_(instance_.cpu_count()) {
    ftrace::set_clock(changes_, instance_, name_);
    instance_.write("buffer_size_kb", "8");
    instance_.write("tracing_on", "1");
    ftrace::make_room_for_buffers(cpu_count_);
  }

  std::string name() const override { return name_; }
  double hertz() override { return 1e9; }
  bool is_per_cpu() const override { return name_ != "global" && tscs_may_disagree(); }

  std::uint64_t now() override {
    marker_.write(bytes_of("weftsync"));
    // The thread has seldom moved since.
    const unsigned here = std::max(::sched_getcpu(), 0);
    for (unsigned tried = 0; tried < cpu_count_; ++tried) {
      const unsigned cpu = (here + tried) % cpu_count_;
      const auto& buffer = buffers_.try_emplace(cpu, instance_, cpu, layout_.size).first->second;
      for (subbuffer_.clear(); buffer.read(subbuffer_); subbuffer_.clear()) {
        kevent::Record record;
        if (kevent::RecordCursor(subbuffer_, layout_).next(record)) return record.time;
      }
    }
    fail("cannot read the clock \"{}\": a marker in {} was lost", name_, instance_.title());
  }

 private:
  std::string name_;
  ftrace::Changes changes_;
  ftrace::Instance instance_;
  kevent::SubbufferLayout layout_;
  File marker_;
  unsigned cpu_count_;
  std::map<unsigned, ftrace::CpuBuffer> buffers_;
  std::vector<std::uint8_t> subbuffer_;
};

}  // namespace

std::unique_ptr<TraceClock> open_trace_clock(const std::string& name) {
  if (const auto id = clock_id_of(name)) return std::make_unique<DirectClock>(name, *id);
  if (name == "local" || name == "global" || name == "perf") {
    return std::make_unique<MarkerClock>(name);
  }
  fail("the clock \"{}\" cannot be synchronised\nChoose another with -C, such as mono.", name);
}

}  // namespace weft::sync
