#include "capture/finishing.h"

namespace weft {

std::uint64_t disk_share(std::uint64_t max_size, bool has_programs, bool has_kernel) {
  return has_programs && has_kernel ? max_size / 2 : max_size;
}

Totals write_kernel_events(const KernelCapture& kernel, const std::string& path,
                           const RecordingClock& clock, const Totals& program) {
  Totals totals{.lowest = kernel.lowest_timestamp()};
  totals += Totals{.lowest = program.lowest};
  const KernelTotals written = kernel.write(path, clock, totals.lowest.value_or(clock.anchor));
  totals.events = written.events;
  totals.lost_to(LossReason::overwritten) = written.overwritten;
  totals.lost_to(LossReason::full) = written.dropped;
  totals.whole_from = written.whole_from;
  return totals;
}

void write_finished_manifest(const std::string& directory, Manifest manifest,
                             const Totals& totals) {
  manifest.finished = true;
  manifest.segment.clear();
  manifest.events = totals.events;
  manifest.whole_from = totals.whole_from;
  for (int reason = 0; reason < kLossReasons; ++reason) {
    if (totals.lost[reason] != 0)
      manifest.lost[std::string(name_of(static_cast<LossReason>(reason)))] = totals.lost[reason];
  }
  write_manifest(directory, manifest);
}

}  // namespace weft
