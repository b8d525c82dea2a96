#pragma once

#include <string>

#include "capture/kernel/kernel_capture.h"
#include "capture/totals.h"
#include "recording/manifest.h"

// The last steps of a recording, a save or a recovery.
namespace weft {

inline constexpr const char* kKernelSpool = "/.spool";

// The part of --max-size that program events and kernel events each get.
std::uint64_t disk_share(std::uint64_t max_size, bool has_programs, bool has_kernel);

// Writes the kernel's events, with the lowest timestamp of theirs and the program's as origin.
Totals write_kernel_events(const KernelCapture& kernel, const std::string& path,
                           const RecordingClock& clock, const Totals& program);
// Likewise, at the end of a recording. If the disk lacks room for the file beside the spool, the
// newest events give way, and are counted as lost.
Totals write_last_kernel_events(KernelCapture& kernel, const std::string& path,
                                const RecordingClock& clock, const Totals& program);
// What such a file holds; nothing if there is none.
Totals count_kernel_file(const std::string& path);

void write_finished_manifest(const std::string& directory, Manifest manifest, const Totals& totals);

}  // namespace weft
