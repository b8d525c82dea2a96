#pragma once

#include <string>

#include "capture/kernel/kernel_capture.h"
#include "capture/totals.h"

// A recording's trace.dat.
namespace weft {

// Writes the kernel's events, with the lowest timestamp of theirs and the program's as origin.
Totals write_kernel_events(const KernelCapture& kernel, const std::string& path,
                           const RecordingClock& clock, const Totals& program);
// Likewise, at the end of a recording. If the disk lacks room for the file beside the spool, the
// newest events give way, and are counted as lost.
Totals write_last_kernel_events(KernelCapture& kernel, const std::string& path,
                                const RecordingClock& clock, const Totals& program);
// What such a file holds; nothing if there is none.
Totals count_kernel_file(const std::string& path);

}  // namespace weft
