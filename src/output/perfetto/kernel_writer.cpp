#include "output/perfetto/kernel_writer.h"

#include <fmt/core.h>

namespace weft::perfetto {

KernelWriter::Style KernelWriter::style_of(const EventType& type) {
  const EventMeaning meaning = meaning_of(type);
  return {FtracePayload(type), CpuBundles::SwitchFields(type), meaning.meaning,
          meaning.meaning == Meaning::vector_entry ? tracks_.name_of(meaning.name) : SliceName()};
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

void KernelWriter::write_slices(const Event& event, const KernelAction& action,
                                const Thread& author, const Style& style, Cpu& cpu) {
  const Meaning meaning = style.meaning;
  if (meaning == Meaning::vector_entry || meaning == Meaning::vector_exit)
    end_slice(cpu.vectors, event.ts);
  if (meaning == Meaning::guest_entry || meaning == Meaning::guest_exit ||
      meaning == Meaning::task_switch) {
    end_slice(std::exchange(cpu.vcpu, nullptr), event.ts);
  }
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

void KernelWriter::add(const Event& event, const Thread& author) {
  const Stream& stream = event.stream();
  Cpu& cpu = cpus_.get(stream.cpu, [&] { return Cpu{{sequence_, stream.cpu, plain_states_}}; });
  const KernelAction& action =
      decoders_.get(stream.trace, [&] { return std::make_unique<KernelDecoder>(*stream.trace); })
          ->decode(event);
  if (event.type->kind == Kind::lost) {
    end_slice(cpu.vectors, event.ts);
    end_slice(std::exchange(cpu.vcpu, nullptr), event.ts);
    return cpu.bundles.lose(event);
  }
  authors_.get(&author, [&] {
    if (author.tid > 0 && !tracks_.introduce(author, event.ts) && !author.comm.empty())
      orphans_.emplace_back(author, event.ts);
    return true;
  });
  saw_switch_ |= action.what == KernelAction::What::task_switch;
  Style& style = styles_.get(event.type, [&] { return style_of(*event.type); });
  cpu.bundles.add(event, action, style.payload, style.switch_fields);
  write_slices(event, action, author, style, cpu);
}

void KernelWriter::finish() {
  for (Cpu& cpu : cpus_.values()) cpu.bundles.flush();
  if (saw_switch_) return;
  for (const auto& [thread, ts] : orphans_) tracks_.of_thread(thread, ts);
}

}  // namespace weft::perfetto
