#include "analysis/profile_hook_pairer.h"

#include "event/suspect.h"
#include "timeline/gaps.h"

namespace weft::profiling {

HookPairer::HookPairer(Hook hook, Ledger& ledger)
    : hook_(std::move(hook)), ledger_(ledger), name_(ledger.name(PairKind::hook, hook_.text)) {}

std::optional<HookPairer::Rule> HookPairer::make_rule(const EventType& type) {
  Rule rule{this};
  if (hook_.start.selects(type.name)) {
    rule.task = type.find_field(hook_.task_field);
    if (rule.task != nullptr || hook_.task_field.empty()) {
      rule.start = type.find_field(hook_.start.field);
    }
  }
  if (hook_.end.selects(type.name)) rule.end = type.find_field(hook_.end.field);
  if (rule.start == nullptr && rule.end == nullptr) return std::nullopt;
  return rule;
}

std::optional<HookPairer::Key> HookPairer::key_of(const Event& event, const Field& field,
                                                  std::uint32_t task) {
  const Value value = event.type->read(event, field, scratch_);
  if (value.type == Value::Type::null || value.type == Value::Type::compound) return std::nullopt;
  const bool is_text = value.type == Value::Type::text || value.type == Value::Type::bytes;
  return Key{is_text ? std::hash<std::string_view>()(value.text) : value.bits,
             hook_.global ? 0 : task, hook_.pinned ? event.stream().cpu : kNoCpu};
}

Scope& HookPairer::scope_of(std::int32_t cpu) {
  const auto [place, is_new] = scopes_.try_emplace(cpu);
  if (is_new) place->second.lose(all_lost_until_, ledger_);
  return place->second;
}

std::optional<HookPairer::Key> HookPairer::add(const Event& event, const Rule& rule,
                                               const Part& part, std::uint32_t author,
                                               bool wanted) {
  if (const auto key = rule.end != nullptr ? key_of(event, *rule.end, author) : std::nullopt) {
    auto node = starts_.extract(*key);
    if (!node.empty()) scope_of(key->cpu).close(node.mapped(), event.ts, ledger_);
  }
  if (rule.start == nullptr) return std::nullopt;
  std::uint32_t task = author;
  if (hook_.global) {
    task = ledger_.task(part, kNoThread);
  } else if (rule.task != nullptr) {
    task = ledger_.task(
        part, static_cast<std::int32_t>(event.type->read(event, *rule.task, scratch_).bits));
  }
  const std::optional<Key> key = key_of(event, *rule.start, task);
  if (!key) return std::nullopt;
  if (starts_.size() == kMostOpen) {
    drop(kNoCpu, INT64_MIN);
    starts_.clear();
  }
  scope_of(key->cpu).open(starts_[*key],
                          {.ts = event.ts, .task = task, .name = name_, .wanted = wanted}, ledger_);
  return key;
}

Start* HookPairer::find(const Key& key) {
  const auto found = starts_.find(key);
  return found != starts_.end() ? &found->second : nullptr;
}

void HookPairer::lose(const Event& loss) {
  const bool stays_in_thread = !hook_.global && hook_.task_field.empty();
  if (!stays_in_thread || !is_of_a_process(loss.loss())) drop(loss.stream().cpu, end_of_gap(loss));
}

void HookPairer::drop(std::int32_t cpu, std::int64_t until) {
  if (hook_.pinned && cpu != kNoCpu) return scope_of(cpu).lose(until, ledger_);
  all_lost_until_ = std::max(all_lost_until_, until);
  for (auto& [scope_cpu, scope] : scopes_) scope.lose(until, ledger_);
}

}  // namespace weft::profiling
