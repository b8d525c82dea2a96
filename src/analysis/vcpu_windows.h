#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "timeline/selected_source.h"
#include "timeline/timeline.h"

namespace weft {

// A guest's CPU runs only between a kvm_entry and a kvm_exit of its thread on the host, so an event
// at any other time shows how wrong the guest's corrected clock is.
struct WindowCheck {
  std::uint64_t checked = 0;  // events at times for which the host's trace can say
  std::uint64_t outside = 0;
  // Those that are further outside than their error bound; unset if no bound is known.
  std::optional<std::uint64_t> beyond_error;
  std::int64_t worst_ns = 0;  // the greatest distance from a window
};

// By machine. Unset for one that is not a guest, or whose host did not record both events.
std::vector<std::optional<WindowCheck>> check_vcpu_windows(const Timeline& timeline,
                                                           Progress& progress);

}  // namespace weft
