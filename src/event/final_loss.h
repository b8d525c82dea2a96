#pragma once

#include <cstdint>

#include "event/event.h"

// Where a file is cut short, a stream's last loss hides all that came after it. The loss cannot say
// so with `until`, which is printed.
namespace weft {

inline constexpr std::uint64_t kFinalDamage = UINT64_MAX;

// The loss must be for LossReason::damaged.
inline void mark_as_final(Event& loss) {
  loss.detail = kFinalDamage;
}

inline bool is_final_damage(const Event& loss) {
  return loss.detail == kFinalDamage && loss.loss().reason == LossReason::damaged;
}

}  // namespace weft
