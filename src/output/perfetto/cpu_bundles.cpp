#include "output/perfetto/cpu_bundles.h"

#include <charconv>

#include "model/gaps.h"

namespace weft::perfetto {
namespace {

constexpr std::size_t kBundleSize = 32 << 10;
constexpr std::uint64_t kRunnable = 0;
constexpr std::uint64_t kAsleep = 1;

std::uint64_t plain_state(std::uint64_t stored, LeavingState leaving) {
  constexpr std::string_view kLetterOfBit = "SDTtXZPI";
  constexpr std::uint64_t kZombie = 0x20;
  constexpr std::uint64_t kPreempted = 0x100;
  if (leaving.state == TaskState::runnable) return stored == 0 ? kRunnable : kPreempted;
  if (stored == kZombie) return kZombie;
  const std::size_t bit = kLetterOfBit.find(leaving.letter);
  return bit < kLetterOfBit.size() ? std::uint64_t{1} << bit : kAsleep;
}

}  // namespace

bool has_plain_states(const std::string& release) {
  const char* const end = release.data() + release.size();
  std::pair version(0, 0);
  const char* const dot = std::from_chars(release.data(), end, version.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.second);
  return version.first == 0 || version >= std::pair(4, 14);
}

CpuBundles::SwitchFields::SwitchFields(const EventType& type)
    : state(type.find_field("prev_state")),
      next_comm(type.find_field("next_comm")),
      priority(type.find_field("prev_prio")),
      next_priority(type.find_field("next_prio")),
      offset(priority_offset(type)) {}

template <class Fill>
void CpuBundles::write(std::uint64_t time, std::int32_t tid, Fill fill) {
  last_time_ = std::max(last_time_, time);
  Message bundle(events_);
  Message event(bundle, FtraceEventBundle::event);
  event.add_integer(FtraceEvent::timestamp, last_time_);
  event.add_integer(FtraceEvent::pid, std::max(tid, 0));
  fill(event);
}

void CpuBundles::write_switch(std::uint64_t time, const Task& from, std::uint64_t state,
                              const Task& to) {
  write(time, from.tid, [&](Message& event) {
    Message payload(event, FtraceEvent::sched_switch);
    payload.add_text(SchedSwitch::prev_comm, from.comm);
    payload.add_integer(SchedSwitch::prev_pid, from.tid);
    payload.add_integer(SchedSwitch::prev_prio, from.priority);
    payload.add_integer(SchedSwitch::prev_state, state);
    payload.add_text(SchedSwitch::next_comm, to.comm);
    payload.add_integer(SchedSwitch::next_pid, to.tid);
    payload.add_integer(SchedSwitch::next_prio, to.priority);
  });
  running_comm_ = to.comm;
  running_ = {to.tid, to.priority};
}

void CpuBundles::open_gap(std::uint64_t time) {
  if (!running_) {
    early_gap_ = early_gap_.value_or(time);
  } else if (running_->tid != gap_task().tid) {
    write_switch(time, {running_->tid, running_->priority, running_comm_}, kRunnable, gap_task());
  }
}

// In a bundle of its own, since later events have been written.
template <class Write>
void CpuBundles::write_out_of_order(Write write_it) {
  flush();
  const std::uint64_t latest = std::exchange(last_time_, 0);
  write_it();
  flush();
  last_time_ = std::max(last_time_, latest);
}

void CpuBundles::write_early_gap() {
  write_out_of_order([this] {
    write_switch(*std::exchange(early_gap_, {}), {.comm = "swapper"}, kRunnable, gap_task());
  });
}

void CpuBundles::add_waking(std::uint64_t time, std::int32_t tid, std::int32_t target,
                            std::string_view comm) {
  constexpr std::uint32_t kComm = 1;
  constexpr std::uint32_t kPid = 2;
  write(time, tid, [&](Message& event) {
    Message payload(event, FtraceEvent::sched_waking);
    payload.add_text(kComm, comm);
    payload.add_integer(kPid, target);
  });
}

void CpuBundles::end_call(std::uint64_t time, std::int32_t tid, std::uint32_t number) {
  const auto write_exit = [&] {
    constexpr std::uint32_t kId = 1;
    write(time, tid,
          [&](Message& event) { Message(event, FtraceEvent::sys_exit).add_integer(kId, number); });
  };
  time < last_time_ ? write_out_of_order(write_exit) : write_exit();
}

bool CpuBundles::follows_switches_of(const Stream& stream) const {
  return switching_stream_ == nullptr || switching_stream_->trace != stream.trace ||
         switching_stream_->instance == stream.instance;
}

void CpuBundles::add_switch(const Event& event, const KernelAction& action,
                            const SwitchFields& fields, bool is_selected) {
  if (switching_stream_ == nullptr) switching_stream_ = &event.stream();
  const auto priority = [&](const Field* field) {
    if (field == nullptr) return Task().priority;
    return static_cast<std::int32_t>(event.type->read(event, *field, scratch_).bits +
                                     fields.offset);
  };
  const std::uint64_t time = sequence_.file().time_of(event.ts);
  const Task from{action.tid, priority(fields.priority), action.comm};
  if (early_gap_ && is_selected) write_early_gap();
  if (!running_ && !is_selected) return open_gap(time);
  if (running_ && running_->tid != from.tid) {
    open_gap(last_time_);
    if (!is_selected) return;
    write_switch(time, gap_task(), kAsleep, from);
  }
  const std::uint64_t stored = event.type->read(event, *fields.state, scratch_).bits;
  Task to{action.target, priority(fields.next_priority)};
  if (fields.next_comm != nullptr)
    to.comm = event.type->read(event, *fields.next_comm, scratch_).text;
  write_switch(time, from, plain_states_ ? plain_state(stored, action.leaving) : stored,
               is_selected ? to : gap_task());
  // CTF says only between which times it lost events, and any idle stretch there may hide them.
  if (to.tid == 0 && event.ts < gap_until_) open_gap(time);
}

void CpuBundles::skip_switch(const Event& event, const KernelAction& action,
                             const SwitchFields& fields) {
  if (follows_switches_of(event.stream())) add_switch(event, action, fields, false);
}

void CpuBundles::note_interrupt(const Event& event, std::uint32_t message) {
  const auto number = [&](std::string_view name) {
    return event.type->read(event, *event.type->find_field(name), scratch_).bits;
  };
  if (message == FtraceEvent::irq_handler_entry) open_irq_ = number("irq");
  if (message == FtraceEvent::softirq_entry) open_softirq_ = number("vec");
  if (message == FtraceEvent::irq_handler_exit) open_irq_.reset();
  if (message == FtraceEvent::softirq_exit) open_softirq_.reset();
}

// Otherwise every later interrupt would be drawn inside one whose exit was lost.
void CpuBundles::end_interrupt(std::uint64_t time, Meaning exit) {
  const bool is_hard = exit == Meaning::irq_exit;
  std::optional<std::uint64_t>& open = is_hard ? open_irq_ : open_softirq_;
  if (!open) return;
  constexpr std::uint32_t kNumber = 1;  // `irq` in one message, and `vec` in the other
  write(time, running_ ? running_->tid : 0, [&, number = *open](Message& event) {
    Message(event, is_hard ? FtraceEvent::irq_handler_exit : FtraceEvent::softirq_exit)
        .add_integer(kNumber, number);
  });
  open.reset();
}

void CpuBundles::add(const Event& event, const KernelAction& action, std::int32_t tid,
                     FtracePayload& payload, const SwitchFields& fields) {
  if (action.meaning == Meaning::task_switch && follows_switches_of(event.stream())) {
    add_switch(event, action, fields, true);
  } else {
    // The last one's exit was not recorded.
    if (action.meaning == Meaning::softirq_entry) end_interrupt(last_time_, Meaning::softirq_exit);
    if (action.meaning == Meaning::irq_entry) end_interrupt(last_time_, Meaning::irq_exit);
    write(sequence_.file().time_of(event.ts), tid,
          [&](Message& message) { payload.write(event, message); });
    note_interrupt(event, payload.message());
  }
  if (events_.size() >= kBundleSize) flush();
}

void CpuBundles::lose(const Event& loss, std::int64_t from) {
  const std::uint64_t time = sequence_.file().time_of(from);
  end_interrupt(time, Meaning::irq_exit);
  end_interrupt(time, Meaning::softirq_exit);
  if (follows_switches_of(loss.stream())) {
    open_gap(time);
    gap_until_ = std::max(gap_until_, end_of_gap(loss));
  }
  flush();
  follows_loss_ = true;
}

void CpuBundles::finish(bool machine_has_switches) {
  if (early_gap_ && machine_has_switches) write_early_gap();
  flush();
}

void CpuBundles::flush() {
  if (events_.size() == 0 && !follows_loss_) return;
  Message bundle(events_);
  bundle.add_integer(FtraceEventBundle::cpu, cpu_);
  if (std::exchange(follows_loss_, false)) bundle.add_integer(FtraceEventBundle::lost_events, 1);
  sequence_.write_packet(
      [&](Message& packet) { packet.add_bytes(TracePacket::ftrace_events, events_.view()); });
  events_.clear();
}

}  // namespace weft::perfetto
