#include "analysis/profile_hook_pairer.h"

#include "timeline/gaps.h"

namespace weft::profiling {

HookPairer::HookPairer(Hook hook, Ledger& ledger)
    : hook_(std::move(hook)), ledger_(ledger), name_(ledger.name(PairKind::hook, hook_.text)) {}

std::optional<HookPairer::Rule> HookPairer::make_rule(const EventType& type) {
  const HookRule sides(hook_, type);
  if (!sides.is_used()) return std::nullopt;
  return Rule{this, sides};
}

Scope& HookPairer::scope_of(std::int32_t cpu) {
  const auto [place, is_new] = scopes_.try_emplace(cpu);
  if (is_new) place->second.lose(all_lost_until_, ledger_);
  return place->second;
}

std::optional<HookPairer::Key> HookPairer::add(const Event& event, const Rule& rule,
                                               const Part& part, std::uint32_t author,
                                               bool wanted) {
  if (const auto key = rule.sides.end_key(event, author)) {
    auto node = starts_.extract(*key);
    if (!node.empty()) scope_of(key->cpu).close(node.mapped(), event.ts, ledger_);
  }
  const std::optional<std::int32_t> named =
      hook_.global ? std::nullopt : rule.sides.named_thread(event);
  std::uint32_t task = named ? ledger_.task(part, *named) : author;
  const std::optional<Key> key = rule.sides.start_key(event, task);
  if (!key) return std::nullopt;
  if (hook_.global) task = ledger_.task(part, kNoThread);
  if (starts_.size() == kMostOpenStarts) {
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
  if (may_break_pairs(hook_, loss.loss())) drop(loss.stream().cpu, end_of_gap(loss));
}

void HookPairer::drop(std::int32_t cpu, std::int64_t until) {
  if (hook_.pinned && cpu != kNoCpu) return scope_of(cpu).lose(until, ledger_);
  all_lost_until_ = std::max(all_lost_until_, until);
  for (auto& [scope_cpu, scope] : scopes_) scope.lose(until, ledger_);
}

}  // namespace weft::profiling
