#include "ctf/event_cpus.h"

#include <algorithm>

namespace weft::ctf {
namespace {

const Field* cpu_context_of(const EventType& type) {
  const auto found = std::ranges::find_if(type.fields, [](const Field& field) {
    return field.role == Field::Role::context && field.name == "cpu_id" &&
           (field.type == Value::Type::signed_integer ||
            field.type == Value::Type::unsigned_integer);
  });
  return found != type.fields.end() ? &*found : nullptr;
}

}  // namespace

bool has_cpu_context(const StreamPlan& plan) {
  const Root& packet = plan.stream_class->packet_context;
  const auto is_cpu = [](const FieldClass& member) { return member.has(Role::cpu); };
  if (packet && std::ranges::any_of(packet->children, is_cpu)) return false;
  return std::ranges::any_of(plan.events, [](const auto& entry) {
    return entry.second.plan != nullptr && cpu_context_of(*entry.second.plan) != nullptr;
  });
}

const Stream& CpuStreams::of(const StreamFiles& whole, std::int32_t cpu) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = streams_.try_emplace(cpu);
  StreamFiles& part = entry->second;
  if (is_new) {
    static_cast<Stream&>(part) = whole;
    part.cpu = cpu;
    part.plan = whole.plan;
    part.id = whole.id;
  }
  return part;
}

std::shared_ptr<const void> CpuSorter::sort(std::span<Event> events) {
  auto views = std::make_shared<std::map<std::uint64_t, PacketView>>();
  for (Event& event : events) {
    const Field* field = fields_.get(event.type, [&] { return cpu_context_of(*event.type); });
    if (field == nullptr) continue;
    const std::uint64_t cpu = event.type->read(event, *field, scratch_).bits;
    if (cpu >= kMostCpus) continue;
    const auto [view, is_new] = views->try_emplace(cpu, packet_of(event));
    if (is_new) view->second.stream = &stream_.by_cpu->of(stream_, static_cast<std::int32_t>(cpu));
    event.packet = &view->second;
  }
  return views;
}

}  // namespace weft::ctf
