#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analysis/profile_hook.h"

// Which of a hook's events belong together, for profiles and for spans.
namespace weft {

// With more starts open, those are dropped, so that memory stays bounded.
inline constexpr std::size_t kMostOpenStarts = 1 << 18;

struct HookKey {
  std::uint64_t value;
  std::uint32_t task;
  std::int32_t cpu;

  bool operator==(const HookKey&) const = default;

  struct Hash {
    std::size_t operator()(const HookKey& key) const noexcept {
      return key.value + (std::uint64_t{key.task} << 16 ^ key.cpu) * 0x9e3779b97f4a7c15;
    }
  };
};

// What one type of event does. It may be both the end of a pair and the start of the next.
class HookRule {
 public:
  // Both must outlive it.
  HookRule(const Hook& hook, const EventType& type);

  bool is_used() const { return starts_ || ends_; }

  // These give nothing if the event is not that side, or lacks the value.
  std::optional<HookKey> start_key(const Event& event, std::uint32_t task) const {
    return starts_ ? key_of(event, start_, task) : std::nullopt;
  }
  std::optional<HookKey> end_key(const Event& event, std::uint32_t task) const {
    return ends_ ? key_of(event, end_, task) : std::nullopt;
  }
  // The thread that a start names, if the pair is not its author's.
  std::optional<std::int32_t> named_thread(const Event& event) const;

 private:
  std::optional<HookKey> key_of(const Event& event, const Field* field, std::uint32_t task) const;

  const Hook* hook_;
  const Field* start_;
  const Field* task_;
  const Field* end_;
  bool starts_;
  bool ends_;
};

// A missing process breaks only pairs between threads.
bool may_break_pairs(const Hook& hook, const Loss& loss);

}  // namespace weft
