#include "capture/kernel/writing.h"

#include <unistd.h>

#include <cerrno>

#include "base/file.h"
#include "capture/session/output_place.h"
#include "dat/reader.h"

namespace weft {
namespace {

// Leaves part of the file if it throws.
Totals try_writing(const KernelCapture& kernel, const std::string& path,
                   const RecordingClock& clock, const Totals& program) {
  Totals totals{.lowest = kernel.lowest_timestamp()};
  totals += Totals{.lowest = program.lowest};
  const KernelTotals written = kernel.write(path, clock, totals.lowest.value_or(clock.anchor));
  totals.events = written.events;
  totals.lost_to(LossReason::overwritten) = written.overwritten;
  totals.lost_to(LossReason::full) = written.dropped;
  totals.whole_from = written.whole_from;
  totals.off_gaps = written.off_gaps;
  return totals;
}

}  // namespace

Totals write_kernel_events(const KernelCapture& kernel, const std::string& path,
                           const RecordingClock& clock, const Totals& program) {
  try {
    return try_writing(kernel, path, clock, program);
  } catch (const SystemError&) {
    ::unlink(path.c_str());
    throw;
  }
}

Totals write_last_kernel_events(KernelCapture& kernel, const std::string& path,
                                const RecordingClock& clock, const Totals& program) {
  for (std::optional<std::uint64_t> last_size;;) {
    try {
      return try_writing(kernel, path, clock, program);
    } catch (const SystemError& error) {
      const std::uint64_t size = tree_size(path);
      ::unlink(path.c_str());
      // If this try got no further, something else takes the room, and more events would be wasted.
      const bool may_help = (error.code() == ENOSPC || error.code() == EDQUOT) && size > last_size;
      if (!may_help || !kernel.make_room(error.what())) {
        fail("{}\nThe kernel's events are kept. Make room, and then run `weft recover`.",
             error.what());
      }
      last_size = size;
    }
  }
}

Totals count_kernel_file(const std::string& path) {
  Totals totals;
  if (!dat::looks_like_dat(path)) return totals;
  Problems unheard([](const std::string&) {});
  const std::unique_ptr<Trace> trace = dat::open_trace(path, unheard);
  for (const std::unique_ptr<Source>& source : trace->open_sources({.raw = true})) {
    for (Batch batch; source->read(batch, 1024);) {
      for (const Event& event : batch.events) {
        if (event.type->kind != Kind::lost) {
          ++totals.events;
          continue;
        }
        const Loss& loss = event.loss();
        totals.lost_to(loss.reason) += loss.count.value_or(0);
        totals.off_gaps += loss.reason == LossReason::tracing_off && event.stream().cpu == 0;
        if (loss.reason == LossReason::overwritten)
          totals.whole_from =
              std::max(totals.whole_from, std::optional(static_cast<Ticks>(event.ts)));
      }
    }
  }
  return totals;
}

}  // namespace weft
