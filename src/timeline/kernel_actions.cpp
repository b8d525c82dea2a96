#include "timeline/kernel_actions.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft {
namespace {

using What = KernelAction::What;

What what_for(Meaning meaning) {
  switch (meaning) {
    case Meaning::task_switch:
      return What::task_switch;
    case Meaning::waking:
      return What::waking;
    case Meaning::wakeup:
      return What::wakeup;
    case Meaning::wakeup_new:
      return What::wakeup_new;
    case Meaning::migration:
      return What::migration;
    case Meaning::irq_entry:
    case Meaning::vector_entry:
      return What::irq_entry;
    case Meaning::irq_exit:
    case Meaning::vector_exit:
      return What::irq_exit;
    case Meaning::softirq_entry:
      return What::softirq_entry;
    case Meaning::softirq_exit:
      return What::softirq_exit;
    case Meaning::syscall_entry:
    case Meaning::raw_syscall_entry:
      return What::syscall_entry;
    case Meaning::syscall_exit:
    case Meaning::raw_syscall_exit:
      return What::syscall_exit;
    case Meaning::guest_entry:
      return What::guest_entry;
    case Meaning::guest_exit:
      return What::guest_exit;
    default:
      return What::none;
  }
}

std::string_view text_of(const Event& event, const Field* field, std::string& scratch) {
  return field != nullptr ? event.type->read(event, *field, scratch).text : "";
}

}  // namespace

KernelDecoder::KernelDecoder(const Trace& trace) : facts_(kernel_of(trace, {})) {}

What KernelDecoder::what_of(const EventType& type) {
  return what_for(meaning_of(type).meaning);
}

std::uint32_t KernelDecoder::add_name(std::string name) {
  const auto known = std::find(names_.begin(), names_.end(), name);
  if (known != names_.end()) return known - names_.begin();
  names_.push_back(std::move(name));
  return names_.size() - 1;
}

KernelDecoder::Rule KernelDecoder::make_rule(const EventType& type) {
  Rule rule{meaning_of(type), What::none, type.find_field("perf_cpu"), KernelAction::kNoNumber};
  rule.what = what_for(rule.meaning);
  if (rule.meaning == Meaning::syscall_entry) rule.number = kFirstNamedCall + add_name(rule.name);
  if (rule.meaning == Meaning::vector_entry) rule.number = add_name(rule.name);
  return rule;
}

std::string KernelDecoder::syscall_name(std::uint32_t number) const {
  if (number >= kFirstNamedCall) return names_[number - kFirstNamedCall];
  return number == kFirstNamedCall - 1 ? "unknown" : weft::syscall_name(number, facts_);
}

std::int32_t KernelDecoder::id(const Event& event, const Field& field) {
  return static_cast<std::int32_t>(event.type->read(event, field, scratch_).bits);
}

std::uint32_t KernelDecoder::irq_number(const Event& event, const Rule& rule) {
  // A damaged trace could name a new device in every event.
  constexpr std::size_t kMostNames = 1 << 13;
  if (names_.size() >= kMostNames) return add_name("unknown");
  const auto irq = static_cast<std::uint32_t>(id(event, *rule.key));
  // Devices may share a number.
  const std::string_view device = text_of(event, rule.text, scratch_);
  return irqs_.get(std::hash<std::string_view>()(device) / 2 + irq, [&] {
    return add_name(fmt::format("{}{}{}", irq, device.empty() ? "" : " ", device));
  });
}

void KernelDecoder::decode_switch(const Event& event, const Rule& rule) {
  action_.tid = id(event, *rule.key);
  action_.target = id(event, *rule.next);
  const std::uint64_t state = id(event, *rule.state) & 0xffff;
  action_.leaving = states_.get(state, [&] { return decode_state(state, facts_); });
  action_.comm = text_of(event, rule.text, comm_scratch_);
  action_.target_comm = text_of(event, rule.next_comm, target_scratch_);
}

void KernelDecoder::decode_wakeup(const Event& event, const Rule& rule) {
  if (rule.state != nullptr && id(event, *rule.state) == 0) action_.what = What::none;
  action_.target = id(event, *rule.key);
  if (rule.target_cpu != nullptr) action_.target_cpu = id(event, *rule.target_cpu);
  action_.target_comm = text_of(event, rule.text, target_scratch_);
}

inline KernelDecoder::Cpu& KernelDecoder::cpu_of(const Stream& stream) {
  // perf's streams are CPUs too, though they do not say which.
  const std::uint64_t key = stream.cpu != kNoCpu ? static_cast<std::uint64_t>(stream.cpu)
                                                 : reinterpret_cast<std::uintptr_t>(&stream);
  return cpus_.get(key, [&] { return Cpu{lanes_++}; });
}

const KernelAction& KernelDecoder::decode(const Event& event) {
  const Rule& rule = rules_.get(event.type, [&] { return make_rule(*event.type); });
  Cpu& cpu = cpu_of(event.stream());
  if (event.type->kind == Kind::lost) cpu.current = kNoThread;
  action_ = {.what = rule.what,
             .cpu = rule.cpu != nullptr ? id(event, *rule.cpu) : event.stream().cpu,
             .lane = cpu.lane,
             .tid = event.tid != kNoThread ? event.tid : cpu.current,
             .number = rule.number};
  switch (rule.meaning) {
    case Meaning::task_switch:
      decode_switch(event, rule);
      cpu.current = action_.target;
      break;
    case Meaning::waking:
    case Meaning::wakeup:
    case Meaning::wakeup_new:
    case Meaning::migration:
      decode_wakeup(event, rule);
      break;
    case Meaning::irq_entry:
      action_.number = irq_number(event, rule);
      break;
    case Meaning::raw_syscall_entry:
      action_.number = std::min<std::uint32_t>(id(event, *rule.key), kFirstNamedCall - 1);
      break;
    case Meaning::softirq_entry:
    case Meaning::softirq_exit:
    case Meaning::guest_entry:
    case Meaning::guest_exit:
      if (rule.key != nullptr) action_.number = id(event, *rule.key);
      break;
    default:
      break;
  }
  return action_;
}

}  // namespace weft
