#pragma once

#include <optional>
#include <string>

#include "model/kernel_decoder.h"
#include "output/perfetto/ftrace_payload.h"

namespace weft::perfetto {

// Whether Perfetto reads this release's task states as one bit for each letter of ps. If the
// release is not known, weft states kFirstPlainRelease and writes them so.
bool has_plain_states(const std::string& release);
inline constexpr const char* kFirstPlainRelease = "4.14.0";

// The kernel events of one CPU, in time order.
//
// The importer ends a thread's slice only at a switch from that thread, and draws a CPU without one
// as idle. So where switches are missing, the CPU is given to a made-up task that says so.
class CpuBundles {
 public:
  CpuBundles(Sequence& sequence, std::int32_t cpu, bool plain_states)
      : sequence_(sequence), cpu_(cpu), plain_states_(plain_states) {}

  struct SwitchFields {
    explicit SwitchFields(const EventType& type);
    const Field* state;
    const Field* next_comm;
    const Field* priority;
    const Field* next_priority;
    int offset;
  };

  // An event that is no switch is written as that of `tid`.
  void add(const Event& event, const KernelAction& action, std::int32_t tid, FtracePayload& payload,
           const SwitchFields& fields);
  void skip_switch(const Event& event, const KernelAction& action, const SwitchFields& fields);
  // A sched_waking that stands for another kind of wake-up.
  void add_waking(std::uint64_t time, std::int32_t tid, std::int32_t target, std::string_view comm);
  // Its time may lie before that of earlier calls.
  void end_call(std::uint64_t time, std::int32_t tid, std::uint32_t number);
  // Of a hard or soft interrupt that is open. `exit` is the meaning of the event that is missing.
  void end_interrupt(std::uint64_t time, Meaning exit);
  // The gap begins at `from`.
  void lose(const Event& loss, std::int64_t from);
  void finish(bool machine_has_switches);

 private:
  struct Task {
    std::int32_t tid = 0;
    std::int32_t priority = 120;
    std::string_view comm;
  };

  template <class Fill>
  void write(std::uint64_t time, std::int32_t tid, Fill fill);
  bool follows_switches_of(const Stream& stream) const;
  void add_switch(const Event& event, const KernelAction& action, const SwitchFields& fields,
                  bool is_selected);
  void write_switch(std::uint64_t time, const Task& from, std::uint64_t state, const Task& to);
  void open_gap(std::uint64_t time);
  template <class Write>
  void write_out_of_order(Write write_it);
  void write_early_gap();
  void flush();
  void note_interrupt(const Event& event, std::uint32_t message);
  // No kernel gives out such a number.
  Task gap_task() const { return {.tid = (1 << 22) + cpu_, .comm = "(events missing)"}; }

  Sequence& sequence_;
  const std::int32_t cpu_;
  const bool plain_states_;
  TextBuffer events_;
  bool follows_loss_ = false;
  std::uint64_t last_time_ = 0;

  // Two ftrace instances may both have the switches. Those of the first to show one are followed.
  const Stream* switching_stream_ = nullptr;
  std::optional<Task> running_;
  std::string running_comm_;
  // A gap before the first switch is held back, since the trace may have no switches at all.
  std::optional<std::uint64_t> early_gap_;
  std::int64_t gap_until_ = INT64_MIN;
  std::optional<std::uint64_t> open_irq_;
  std::optional<std::uint64_t> open_softirq_;
  std::string scratch_;
};

}  // namespace weft::perfetto
