#include "capture/programs/recover.h"

#include <unistd.h>

#include "capture/programs/drain.h"
#include "capture/programs/thread_notes.h"
#include "capture/segment/absences.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft {

Totals recover_program_events(const SegmentFile* segment, const std::string& directory,
                              const Manifest& manifest, std::uint64_t max_size) {
  ::unlink((directory + kBallastFile).c_str());
  UserTrace trace(directory, manifest, streams_share(max_size));
  if (segment == nullptr) {
    trace.mark_cut_short();
    return finish_or_throw(trace);
  }

  std::size_t bad_lines = 0;
  std::vector<ThreadRecord> threads = read_threads(directory, bad_lines);
  collect_absences(*segment);
  std::uint32_t absences = 0;
  add_names_of_absent(*segment, absences, threads);
  for (const SegmentFile* part : segment->parts()) add_names_left_in(*part, threads);
  replace_threads(directory, threads);

  // After a reboot the clock says nothing about these events, so only absurd times are refused.
  const auto start = static_cast<std::uint64_t>(manifest.clock.anchor);
  const std::uint64_t latest = manifest.boot_id == boot_id()
                                   ? static_cast<std::uint64_t>(now_on(manifest.clock))
                                   : start + (1ULL << 57);
  Catalog catalog(*segment);
  Drain(*segment, catalog, trace, start, [latest] { return latest; }).run(Drain::Reach::final);
  return finish_or_throw(trace);
}

}  // namespace weft
