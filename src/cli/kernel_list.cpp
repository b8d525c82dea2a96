#include "cli/kernel_list.h"

#include <fmt/core.h>

#include "ftrace/events.h"
#include "ftrace/instance.h"

namespace weft::cli {

void print_kernel_list(KernelListing parts) {
  const bool headings = parts.events + parts.tracers + parts.clocks > 1;
  const auto print = [headings](const char* heading, const std::vector<std::string>& names) {
    if (headings) fmt::print("{}:\n", heading);
    for (const std::string& name : names) fmt::print("{}{}\n", headings ? "  " : "", name);
  };
  if (parts.events) print("events", ftrace::available_events());
  if (parts.tracers) print("tracers", ftrace::Instance().words("available_tracers"));
  if (parts.clocks) print("clocks", ftrace::Instance().clocks());
}

}  // namespace weft::cli
