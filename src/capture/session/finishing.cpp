#include "capture/session/finishing.h"

namespace weft {

std::uint64_t disk_share(const Manifest& manifest) {
  return manifest.has_programs && manifest.has_kernel ? manifest.max_size / 2 : manifest.max_size;
}

void write_finished_manifest(const std::string& directory, Manifest manifest, const Totals& totals,
                             const Ending& ending) {
  manifest.finished = true;
  manifest.segment.clear();
  manifest.events = totals.events;
  manifest.whole_from = totals.whole_from;
  for (int reason = 0; reason < kLossReasons; ++reason) {
    if (totals.lost[reason] != 0)
      manifest.lost[std::string(name_of(static_cast<LossReason>(reason)))] = totals.lost[reason];
  }
  write_manifest(directory, manifest, ending);
}

}  // namespace weft
