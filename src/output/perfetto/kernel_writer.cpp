#include "output/perfetto/kernel_writer.h"

#include <fmt/core.h>

#include "model/gaps.h"

namespace weft::perfetto {

inline KernelWriter::Cpu& KernelWriter::cpu_of(const Stream& stream) {
  return cpus_.get(stream.cpu, [&] {
    return Cpu{{sequence_, stream.cpu, plain_states_}, sequence_.file().first_ts()};
  });
}

inline Scheduler& KernelWriter::scheduler_of(const Stream& stream) {
  return *schedulers_.get(stream.trace, [&] {
    return std::make_unique<Scheduler>(timeline_.part_of(stream), stream.trace->kernel, threads_);
  });
}

// Not for losses, whose type all traces share.
inline KernelWriter::Style& KernelWriter::style_of(const Event& event) {
  return styles_.get(event.type, [this, &event] {
    const EventType& type = *event.type;
    Scheduler& scheduler = scheduler_of(event.stream());
    const Scheduler::Rule& rule = scheduler.decoder().rule_of(type);
    return Style{FtracePayload(type), CpuBundles::SwitchFields(type), scheduler, rule,
                 rule.meaning == Meaning::vector_entry ? tracks_.name_of(rule.name) : SliceName()};
  });
}

// Perfetto takes a wake-up's thread for the waker, so an interrupt's goes to the idle task.
std::int32_t KernelWriter::waker_of(const Event& event, const Style& style) {
  Scheduler& scheduler = style.scheduler;
  const std::span<const Stint> stints = scheduler.stints();
  // A disk may have had a thread wake the sleeper.
  const bool is_known = !stints.empty() && stints.back().end == Stint::End::wakeup &&
                        stints.back().waker.kind != Actor::Kind::disk;
  const Actor waker = is_known ? stints.back().waker : scheduler.waker_of(event, style.rule);
  return waker.kind == Actor::Kind::thread ? threads_[waker.id].tid : 0;
}

KernelWriter::Vcpu KernelWriter::make_vcpu(const Event& event, const KernelAction& action,
                                           const Thread& author) {
  std::string name = "guest";
  for (const Machine& guest : timeline_.machines) {
    const std::int32_t vcpu = guest.vcpu_of_thread(action.tid);
    if (guest.recorder == timeline_.part_of(event.stream()).machine && vcpu != kNoCpu)
      name = fmt::format("{} CPU {}", guest.label(), vcpu);
  }
  const bool has_thread = author.tid == action.tid && tracks_.introduce(author, event.ts);
  const Track* thread = has_thread ? &tracks_.of_thread(author, event.ts) : nullptr;
  return {&tracks_.make(fmt::format("{} (thread {})", name, action.tid), thread),
          tracks_.name_of(name)};
}

void KernelWriter::end_slice(Track* track, std::int64_t ts) {
  if (track != nullptr && track->open_slices != 0)
    tracks_.write(*track, TrackEvent::Type::slice_end, {}, ts);
}

void KernelWriter::write_stall(const Stall& stall, std::int64_t end) {
  const std::string_view name = name_of(stall.kind);
  Track& track =
      *stalls_.get(std::uint64_t{stall.thread} << 8 | static_cast<std::uint8_t>(stall.kind), [&] {
        const ThreadInfo& info = threads_[stall.thread];
        const Thread& thread =
            stalled_.emplace_back(Thread{.pid = info.pid, .tid = info.tid, .comm = info.comm});
        const Track* parent = tracks_.introduce(thread, stall.begin)
                                  ? &tracks_.of_thread(thread, stall.begin)
                                  : nullptr;
        return &tracks_.make(fmt::format("{} (thread {})", name, info.tid), parent);
      });
  tracks_.write(track, TrackEvent::Type::slice_begin, tracks_.name_of(name), stall.begin);
  end_slice(&track, end);
}

void KernelWriter::write_slices(const Event& event, const KernelAction& action,
                                const Thread& author, const Style& style, Cpu& cpu) {
  const Meaning meaning = action.meaning;
  if (meaning == Meaning::vector_entry) {
    if (cpu.vectors == nullptr)
      cpu.vectors = &tracks_.make(fmt::format("Interrupt vectors, CPU {}", action.cpu));
    tracks_.write(*cpu.vectors, TrackEvent::Type::slice_begin, style.vector, event.ts);
  } else if (meaning == Meaning::guest_entry) {
    const Vcpu& vcpu = vcpus_.get(action.tid, [&] { return make_vcpu(event, action, author); });
    end_slice(vcpu.track, event.ts);
    tracks_.write(*vcpu.track, TrackEvent::Type::slice_begin, vcpu.name, event.ts);
    cpu.vcpu = vcpu.track;
  }
}

// Ends the slices that an event ends, also if it is left out.
void KernelWriter::follow(const Event& event, const KernelAction& action, Cpu& cpu,
                          bool is_written) {
  const Meaning meaning = action.meaning;
  const std::uint64_t time = sequence_.file().time_of(event.ts);
  cpu.last_ts = event.ts;
  cpu.running = meaning == Meaning::task_switch ? action.target : action.tid;
  if (meaning == Meaning::task_switch) has_waking(action.tid) = false;
  calls_.add(action, time, cpu.bundles, is_written);
  if (!is_written && (meaning == Meaning::irq_exit || meaning == Meaning::softirq_exit))
    cpu.bundles.end_interrupt(time, meaning);
  if (meaning == Meaning::vector_entry || meaning == Meaning::vector_exit)
    end_slice(cpu.vectors, event.ts);
  if (meaning == Meaning::guest_entry || meaning == Meaning::guest_exit ||
      meaning == Meaning::task_switch) {
    end_slice(std::exchange(cpu.vcpu, nullptr), event.ts);
  }
}

// To the importer only a sched_waking ends a sleep, and many traces have only sched_wakeup.
void KernelWriter::make_runnable(const Event& event, const KernelAction& action, std::int32_t waker,
                                 const Style& style, Cpu& cpu) {
  const bool is_waking = action.meaning == Meaning::waking;
  const bool had_waking = std::exchange(has_waking(action.target), is_waking);
  if (is_waking ? style.payload.message() == FtraceEvent::sched_waking : had_waking) return;
  cpu.bundles.add_waking(sequence_.file().time_of(event.ts), waker, action.target,
                         style.scheduler.decoder().target_comm(event, style.rule));
}

void KernelWriter::lose(const Event& loss, Cpu& cpu) {
  scheduler_of(loss.stream()).add(loss);
  const std::int64_t from = std::max(sequence_.file().first_ts(), start_of_gap(loss, cpu.last_ts));
  end_slice(cpu.vectors, from);
  end_slice(std::exchange(cpu.vcpu, nullptr), from);
  calls_.lose(std::exchange(cpu.running, kNoThread), sequence_.file().time_of(from), cpu.bundles);
  cpu.bundles.lose(loss, from);
}

// The scheduler gets it all the same, since LTTng's later events take their thread from a switch.
void KernelWriter::skip(const Event& event) {
  Cpu& cpu = cpu_of(event.stream());
  const KernelAction& action = scheduler_of(event.stream()).add(event);
  follow(event, action, cpu, false);
  if (action.meaning == Meaning::task_switch)
    cpu.bundles.skip_switch(event, action, style_of(event).switch_fields);
}

void KernelWriter::add(const Event& event, const Thread& author) {
  Cpu& cpu = cpu_of(event.stream());
  if (event.type->kind == Kind::lost) return lose(event, cpu);
  Style& style = style_of(event);
  const KernelAction& action = style.scheduler.add(event, style.rule);
  follow(event, action, cpu, true);
  authors_.get(&author, [&] {
    if (author.tid > 0 && !tracks_.introduce(author, event.ts) && !author.comm.empty())
      orphans_.emplace_back(author, event.ts);
    return true;
  });
  saw_switch_ |= action.meaning == Meaning::task_switch;
  const std::int32_t tid = action.is_wakeup() ? waker_of(event, style) : action.tid;
  if (action.is_wakeup()) make_runnable(event, action, tid, style, cpu);
  cpu.bundles.add(event, action, tid, style.payload, style.switch_fields);
  write_slices(event, action, author, style, cpu);
  for (const Stall& stall : style.scheduler.stalls()) write_stall(stall, event.ts);
}

void KernelWriter::finish() {
  calls_.finish();
  for (Cpu& cpu : cpus_.values()) cpu.bundles.finish(saw_switch_);
  if (saw_switch_) return;
  for (const auto& [thread, ts] : orphans_) tracks_.of_thread(thread, ts);
}

}  // namespace weft::perfetto
