#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "analysis/profile_hook.h"
#include "analysis/profile_ledger.h"

namespace weft::profiling {

// Pairs the events of one hook. They may be in different traces, so any loss breaks its pairs;
// if it is pinned, any loss on their CPU. A missing process breaks only pairs between threads.
class HookPairer {
 public:
  // With more open, those are dropped, so that memory stays bounded.
  static constexpr std::size_t kMostOpen = 1 << 18;

  // What one type of event does. It may be both the end of a pair and the start of the next.
  struct Rule {
    HookPairer* pairer;
    const Field* start = nullptr;
    const Field* task = nullptr;
    const Field* end = nullptr;
  };
  struct Key {
    std::uint64_t value;
    std::uint32_t task;
    std::int32_t cpu;
    bool operator==(const Key&) const = default;
  };

  HookPairer(Hook hook, Ledger& ledger);

  const Hook& hook() const { return hook_; }
  std::optional<Rule> make_rule(const EventType& type);

  // `author` is the event's task. Returns the key of the start that it opened, if any.
  std::optional<Key> add(const Event& event, const Rule& rule, const Part& part,
                         std::uint32_t author, bool wanted);
  Start* find(const Key& key);
  void lose(const Event& loss);

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      return key.value + (std::uint64_t{key.task} << 16 ^ key.cpu) * 0x9e3779b97f4a7c15;
    }
  };

  std::optional<Key> key_of(const Event& event, const Field& field, std::uint32_t task);
  Scope& scope_of(std::int32_t cpu);
  void drop(std::int32_t cpu, std::int64_t until);

  const Hook hook_;
  Ledger& ledger_;
  const std::uint32_t name_;
  std::unordered_map<Key, Start, Hash> starts_;
  std::map<std::int32_t, Scope> scopes_;  // by Key::cpu
  std::int64_t all_lost_until_ = INT64_MIN;
  std::string scratch_;
};

}  // namespace weft::profiling
