#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

#include "analysis/hook_rule.h"
#include "analysis/profile_ledger.h"

namespace weft::profiling {

// Pairs the events of one hook. They may be in different traces, so any loss breaks its pairs;
// if it is pinned, any loss on their CPU.
class HookPairer {
 public:
  struct Rule {
    HookPairer* pairer;
    HookRule sides;
  };
  using Key = HookKey;

  HookPairer(Hook hook, Ledger& ledger);

  const Hook& hook() const { return hook_; }
  std::optional<Rule> make_rule(const EventType& type);

  // `author` is the event's task. Returns the key of the start that it opened, if any.
  std::optional<Key> add(const Event& event, const Rule& rule, const Part& part,
                         std::uint32_t author, bool wanted);
  Start* find(const Key& key);
  void lose(const Event& loss);

 private:
  Scope& scope_of(std::int32_t cpu);
  void drop(std::int32_t cpu, std::int64_t until);

  const Hook hook_;
  Ledger& ledger_;
  const std::uint32_t name_;
  std::unordered_map<Key, Start, Key::Hash> starts_;
  std::map<std::int32_t, Scope> scopes_;  // by Key::cpu
  std::int64_t all_lost_until_ = INT64_MIN;
};

}  // namespace weft::profiling
