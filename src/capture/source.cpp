#include "capture/source.h"

#include <algorithm>

namespace weft {

extern const SourceKind kProgramSource, kKernelSource, kWatcherSource, kPeerSource;

// Programs come first: their rings are overwritten soonest, and the kernel's file needs to know
// when their events begin. Peers come last, since their times are shifted to this machine's.
std::span<const SourceKind* const> source_kinds() {
  static constexpr const SourceKind* kTable[] = {&kProgramSource, &kKernelSource, &kWatcherSource,
                                                 &kPeerSource};
  return kTable;
}

void Sources::recover(const ToRecovery& recovery) {
  for (const SourceKind* kind : source_kinds()) {
    if (kind->recover != nullptr) active_.push_back(kind->recover(recovery));
  }
}

void Sources::calibrate(RecordingClock& clock) const {
  for (const auto& source : active_) source->calibrate(clock);
}

std::optional<std::string> Sources::failure() const {
  for (const auto& source : active_) {
    if (std::optional<std::string> failure = source->failure()) return failure;
  }
  return std::nullopt;
}

bool Sources::any_is_pending() const {
  return std::ranges::any_of(active_, &ActiveSource::is_pending);
}

bool Sources::all_outlast_triggers() const {
  return std::ranges::all_of(active_, &ActiveSource::outlasts_triggers);
}

}  // namespace weft
