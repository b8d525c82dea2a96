#pragma once

#include <cstdint>

#include "event/event.h"

// An event that is too big leaves a mark in its ring, so the recorder can say whose spans its loss
// may have broken. That is the loss's suspect: a thread's key, or one of these. Recordings store
// it.
namespace weft {

inline constexpr std::uint32_t kAnySuspect = 0;
inline constexpr std::uint32_t kNoSuspect = UINT32_MAX;  // no begin or end was among the events

inline std::uint32_t suspect_of(const Event& loss) {
  return loss.loss().reason == LossReason::too_big ? static_cast<std::uint32_t>(loss.detail)
                                                   : kAnySuspect;
}

}  // namespace weft
