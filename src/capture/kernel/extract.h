#pragma once

#include <string>
#include <vector>

#include "capture/kernel/options.h"
#include "capture/totals.h"
#include "ftrace/instance.h"

namespace weft {

// Moves the events that `weft start` left in some buffers to a trace.dat or a recording. If they
// leave the kernel and cannot be written, `weft recover` can finish the job.
Totals extract_kernel_events(const std::vector<ftrace::Instance>& buffers,
                             const KernelFileOptions& file, const std::string& output,
                             bool replace);

}  // namespace weft
