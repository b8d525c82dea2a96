#include "model/kernel_decoder.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft {

std::uint32_t KernelDecoder::add_name(std::string name) {
  const auto known = std::find(names_.begin(), names_.end(), name);
  if (known != names_.end()) return known - names_.begin();
  names_.push_back(std::move(name));
  return names_.size() - 1;
}

KernelDecoder::Rule KernelDecoder::make_rule(const EventType& type) {
  Rule rule{meaning_of(type), type.find_field("perf_cpu"), type.find_field("common_flags"),
            kNoNumber};
  if (rule.name.empty()) return rule;
  const bool is_call =
      rule.meaning == Meaning::syscall_entry || rule.meaning == Meaning::syscall_exit;
  rule.number = (is_call ? kFirstNamedCall : 0) + add_name(rule.name);
  return rule;
}

std::string KernelDecoder::syscall_name(std::uint32_t number) const {
  if (number >= kFirstNamedCall) return names_[number - kFirstNamedCall];
  return number == kFirstNamedCall - 1 ? "unknown" : weft::syscall_name(number, facts_);
}

void KernelDecoder::decode_irq_entry(const Event& event, const Rule& rule, KernelAction& action) {
  // A damaged trace could name a new device in every event.
  constexpr std::size_t kMostNames = 1 << 13;
  const auto irq = static_cast<std::uint32_t>(number(event, *rule.key));
  action.key = irq;
  if (names_.size() >= kMostNames) {
    action.number = add_name("unknown");
    return;
  }
  // Devices may share a number.
  const std::string_view device = text(event, rule.text, scratch_);
  action.number = irqs_.get(std::hash<std::string_view>()(device) / 2 + irq, [&] {
    return add_name(fmt::format("{}{}{}", irq, device.empty() ? "" : " ", device));
  });
}

}  // namespace weft
