#include "capture/kernel/extract.h"

#include <unistd.h>

#include "base/error.h"
#include "capture/command/account.h"
#include "capture/command/signals.h"
#include "capture/kernel/kernel_capture.h"
#include "capture/session/finishing.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "capture/session/recording_clock.h"
#include "recording/contents.h"

namespace weft {

Totals extract_kernel_events(const std::vector<ftrace::Instance>& buffers,
                             const KernelFileOptions& file, const std::string& output,
                             bool replace) {
  const Signals held_back;
  Manifest manifest{.host = host_name(),
                    .boot_id = boot_id(),
                    .cpu_count = possible_cpu_count(),
                    .clock = start_clock(buffers.at(0).setting("trace_clock"))};
  OutputPlace place(output, replace);
  const std::string& directory = place.directory();
  write_manifest(directory, manifest);
  const auto kernel = KernelCapture::extract(buffers, file, directory + kKernelSpool);
  place.keep();
  if (const std::optional<std::string> failure = kernel->failure()) {
    fail(
        "{}\nFree some space. `weft recover {}` then keeps the events that have left the kernel, "
        "and another extract gets the rest.",
        *failure, output);
  }
  // The TSC's rate is measured over the time since start_clock.
  if (manifest.clock.name == kTscClock) ::usleep(50'000);
  refine_clock(manifest.clock);
  kernel->calibrate(manifest.clock);

  const bool plain = is_dat_name(output);
  // A plain file keeps the times that `show` printed, unless those were cycles.
  const auto origin =
      plain && manifest.clock.name != kTscClock ? std::optional(Ticks{}) : std::nullopt;
  const Totals totals = kernel->write(plain ? vacated(place.path()) : directory + kKernelFile,
                                      manifest.clock, origin);
  if (!plain) write_finished_manifest(directory, manifest, totals);
  plain ? remove_recording(directory) : remove_tree(directory + kKernelSpool);
  Account::find("").give(place.path());
  return totals;
}

}  // namespace weft
