#pragma once

#include <cstdint>

#include "event/event.h"

// An event that is too big leaves a mark in its ring, so the recorder can say whose spans its loss
// may have broken. That is the loss's suspect: a thread's key, or one of these. Recordings store
// it.
namespace weft {

inline constexpr std::uint32_t kAnySuspect = 0;
inline constexpr std::uint32_t kNoSuspect = UINT32_MAX;  // no begin or end was among the events

// A whole process is missing, which breaks no other's spans. Its key is stored as the suspect.
inline bool is_of_a_process(const Loss& loss) {
  return loss.reason == LossReason::no_ring && !loss.count;
}

inline void set_suspect(Event& loss, std::uint32_t suspect) {
  loss.detail = suspect;
  if (is_of_a_process(loss.loss()) && suspect != 0) loss.tid = static_cast<std::int32_t>(suspect);
}

inline std::uint32_t suspect_of(const Event& loss) {
  if (is_of_a_process(loss.loss())) return kNoSuspect;
  return loss.loss().reason == LossReason::too_big ? static_cast<std::uint32_t>(loss.detail)
                                                   : kAnySuspect;
}

}  // namespace weft
